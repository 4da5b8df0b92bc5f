package tiller

import (
	"context"
	"fmt"
	"net"
	"strconv"
)

// Options mirror the operator's --tiller-* flags, which the error messages name.
type Options struct {
	// IP and Port are used if both are set. Otherwise Tiller is found by its Service in Namespace.
	IP, Port  string
	Namespace string
	TLS       TLS
	// Dial opens a TCP connection. Nil means the system's dialer.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// TLS mirrors the six --tiller-tls-* flags. The files are read for each call, so a renewed certificate needs no restart.
type TLS struct {
	// Enable or Verify turns TLS on. Only Verify checks Tiller's certificate.
	Enable, Verify    bool
	KeyPath, CertPath string
	// CACertPath is the authority to trust. Empty means the system's.
	CACertPath string
	// Hostname is the name that Tiller's certificate must have. Empty means the host that is dialled.
	Hostname string
}

func (t TLS) on() bool { return t.Enable || t.Verify }

// Check finds the mistakes that show without a connection. Every call finds them too.
func (o Options) Check() error {
	if o.direct() {
		if port, err := strconv.ParseUint(o.Port, 10, 16); err != nil || port == 0 {
			return fmt.Errorf("--tiller-port %q is not a port number; Tiller's is normally 44134", o.Port)
		}
	}
	_, err := o.TLS.config("")
	return err
}

// Warnings names the settings that have no effect, or less than they seem to.
func (o Options) Warnings() []string {
	var warnings []string
	if (o.IP == "") != (o.Port == "") {
		warnings = append(warnings, "--tiller-ip and --tiller-port count only together, so Tiller is found by its Service; set both or neither")
	}
	switch t := o.TLS; {
	case t.Enable && !t.Verify:
		warnings = append(warnings, "Tiller's certificate is not checked, so any server could pose as Tiller; add --tiller-tls-verify with --tiller-tls-ca-cert-path")
	case !t.on() && (t.CACertPath != "" || t.Hostname != ""):
		warnings = append(warnings, "--tiller-tls-ca-cert-path and --tiller-tls-hostname have no effect while TLS is off; add --tiller-tls-verify")
	}
	return warnings
}

func (o Options) direct() bool { return o.IP != "" && o.Port != "" }

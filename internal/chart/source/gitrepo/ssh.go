package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/skeg-dev/skeg/internal/chart/source/disk"
)

// SSH is how to log in to an SSH server, and how to recognise it.
type SSH struct {
	Identity, Passphrase, KnownHosts []byte
	// Personal falls back on the user's agent, default keys and known hosts.
	Personal bool
	// Scratch holds KnownHosts for a moment, since its parser reads only files.
	Scratch *disk.Cache
}

func (s SSH) connect(ctx context.Context, u *url.URL) (connection, error) {
	hosts, err := s.knownHosts()
	if err != nil {
		return nil, err
	}
	signers, err := s.signers(ctx)
	if err != nil {
		return nil, err
	}
	socket, err := dial(ctx, u)
	if err != nil {
		return nil, err
	}
	conn, channels, requests, err := ssh.NewClientConn(socket, address(u), &ssh.ClientConfig{
		User:              cmp.Or(u.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(address(u)),
		HostKeyCallback: func(host string, addr net.Addr, key ssh.PublicKey) error {
			return explainHostKey(hosts.HostKeyCallback()(host, addr, key), host, key)
		},
	})
	if err != nil {
		return nil, explainHandshake(err)
	}
	return uploadPack(ssh.NewClient(conn, channels, requests), u.Path)
}

// hostKeyError refuses a server's identity.
type hostKeyError struct{ error }

func explainHostKey(err error, host string, key ssh.PublicKey) error {
	if err == nil {
		return nil
	}
	problem := "is not trusted"
	if knownhosts.IsHostKeyChanged(err) {
		problem = "differs from the one in known_hosts"
	} else if knownhosts.IsHostUnknown(err) {
		problem = "is not in known_hosts"
	}
	return hostKeyError{fmt.Errorf("the host key of %s (%s) %s; once you have checked that fingerprint, add the key with `ssh-keyscan`",
		host, ssh.FingerprintSHA256(key), problem)}
}

func explainHandshake(err error) error {
	var refused hostKeyError
	var mismatch *ssh.AlgorithmNegotiationError
	switch {
	case errors.As(err, &refused):
		return refused
	case errors.As(err, &mismatch) && mismatch.What == "host key":
		return errors.New("the server has no host key of the type in known_hosts; check its keys, and add them with `ssh-keyscan`")
	case strings.Contains(err.Error(), "unable to authenticate"):
		return errors.New("the SSH login was refused; give the key in identity of the chart.secretRef Secret the right to read the repository")
	}
	return brokeOff(err)
}

func uploadPack(client *ssh.Client, path string) (connection, error) {
	session, err := client.NewSession()
	if err != nil {
		return nil, brokeOff(err)
	}
	// These fail only for a session that has started.
	in, _ := session.StdinPipe()
	out, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	if err := session.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'"); err != nil {
		return nil, brokeOff(err)
	}
	return &stream{Reader: complainer{out, stderr}, in: in, socket: client}, nil
}

// complainer turns an early end of the output into what the server wrote to stderr.
type complainer struct{ out, stderr io.Reader }

func (c complainer) Read(p []byte) (int, error) {
	n, err := c.out.Read(p)
	if errors.Is(err, io.EOF) {
		if text, _ := io.ReadAll(io.LimitReader(c.stderr, 1024)); len(bytes.TrimSpace(text)) > 0 {
			err = serverSaid(strings.Join(strings.Fields(string(text)), " "))
		}
	}
	return n, err
}

func (s SSH) knownHosts() (*knownhosts.HostKeyDB, error) {
	var files []string
	if len(s.KnownHosts) > 0 {
		draft, err := s.Scratch.Draft(func(w io.Writer) error {
			_, err := w.Write(s.KnownHosts)
			return err
		})
		if err != nil {
			return nil, err
		}
		defer draft.Discard()
		files = []string{draft.Name()}
	} else if s.Personal {
		files = slices.DeleteFunc(append(personalFiles("known_hosts", "known_hosts2"), "/etc/ssh/ssh_known_hosts"), func(name string) bool {
			_, err := os.Stat(name)
			return err != nil
		})
	}
	if len(files) == 0 {
		return nil, errors.New("SSH host keys are always checked, and none is known; " +
			"put the output of `ssh-keyscan` in known_hosts of the chart.secretRef Secret")
	}
	hosts, err := knownhosts.NewDB(files...)
	if err != nil { // its message may quote a private key that was put there by mistake
		return nil, errors.New("known_hosts is malformed; fill it with the output of `ssh-keyscan`")
	}
	return hosts, nil
}

func personalFiles(names ...string) []string {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	for i, name := range names {
		names[i] = filepath.Join(home, ".ssh", name)
	}
	return names
}

func (s SSH) signers(ctx context.Context) ([]ssh.Signer, error) {
	if len(s.Identity) > 0 {
		signer, err := ssh.ParsePrivateKey(s.Identity)
		if locked := (*ssh.PassphraseMissingError)(nil); errors.As(err, &locked) {
			signer, err = ssh.ParsePrivateKeyWithPassphrase(s.Identity, s.Passphrase)
		}
		if err != nil {
			return nil, errors.New("identity in the chart.secretRef Secret cannot be read; give a private SSH key, with its passphrase in password")
		}
		return []ssh.Signer{signer}, nil
	}
	if s.Personal {
		if signers := personalSigners(ctx); len(signers) > 0 {
			return signers, nil
		}
	}
	return nil, errors.New("there is no SSH key for this host; put one in identity of the chart.secretRef Secret")
}

// personalSigners passes over an agent that is gone and keys that need a passphrase.
func personalSigners(ctx context.Context) []ssh.Signer {
	var signers []ssh.Signer
	if name := os.Getenv("SSH_AUTH_SOCK"); name != "" {
		if socket, err := (&net.Dialer{}).DialContext(ctx, "unix", name); err == nil {
			context.AfterFunc(ctx, func() { _ = socket.Close() })
			signers, _ = agent.NewClient(socket).Signers()
		}
	}
	for _, name := range personalFiles("id_ed25519", "id_ecdsa", "id_rsa") {
		key, _ := os.ReadFile(name)
		if signer, err := ssh.ParsePrivateKey(key); err == nil {
			signers = append(signers, signer)
		}
	}
	return signers
}

package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Files in the sandbox's folder.
const (
	caCert           = "ca.crt"
	caKey            = "ca.key"
	servingCert      = "apiserver.crt"
	servingKey       = "apiserver.key"
	tokenKey         = "service-account.key"
	adminKubeconfig  = "kubeconfig"
	systemKubeconfig = "system.kubeconfig"
)

const (
	// AdminGroup is the group whose members may do anything.
	AdminGroup = "system:masters"
	// systemUser is the control plane's own user, which the audit policy leaves out.
	systemUser = "system:sandbox"
)

// User is an identity in the sandbox. Outside AdminGroup it has only the rights that RBAC gives it.
type User struct {
	Name   string
	Groups []string
	// Namespace is the default namespace of the kubeconfig's context.
	Namespace string
}

// WriteKubeconfig writes a kubeconfig for user to path.
func (s *Sandbox) WriteKubeconfig(path string, user User) error {
	return s.authority.writeKubeconfig(path, s.config.Host, user)
}

func (s *Sandbox) writeCredentials(server string) error {
	serving, err := s.authority.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return err
	}
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	admins := []string{AdminGroup}
	return errors.Join(
		serving.write(s.path(servingCert), s.path(servingKey)),
		keyutil.WriteKey(s.path(tokenKey), signing),
		s.authority.writeKubeconfig(s.path(adminKubeconfig), server, User{Name: "admin", Groups: admins}),
		s.authority.writeKubeconfig(s.path(systemKubeconfig), server, User{Name: systemUser, Groups: admins}),
	)
}

func (s *Sandbox) systemClient() (kubernetes.Interface, error) {
	config, err := clientcmd.BuildConfigFromFlags("", s.path(systemKubeconfig))
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

// keyPair is a certificate and its key, in PEM.
type keyPair struct {
	cert, key []byte
}

func (p keyPair) write(certPath, keyPath string) error {
	return errors.Join(cert.WriteCert(certPath, p.cert), keyutil.WriteKey(keyPath, p.key))
}

// authority signs the server's certificate and every user's. The zero value signs each certificate with its own key.
type authority struct {
	signer *tls.Certificate
	pem    []byte
}

func createAuthority(dir string) (*authority, error) {
	root, err := new(authority).issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "skeg-sandbox"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	if err := root.write(filepath.Join(dir, caCert), filepath.Join(dir, caKey)); err != nil {
		return nil, err
	}
	return loadAuthority(dir)
}

func loadAuthority(dir string) (*authority, error) {
	signer, err := tls.LoadX509KeyPair(filepath.Join(dir, caCert), filepath.Join(dir, caKey))
	if err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(filepath.Join(dir, caCert))
	return &authority{signer: &signer, pem: pem}, err
}

func (a *authority) issue(template *x509.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	signer := a.signer
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return keyPair{}, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: certPEM, key: keyPEM}, errors.Join(certErr, keyErr)
}

func (a *authority) writeKubeconfig(path, server string, user User) error {
	pair, err := a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user.Name, Organization: user.Groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return err
	}
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: a.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: pair.cert, ClientKeyData: pair.key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: user.Namespace}},
		CurrentContext: name,
	}, path)
}

package sourcetest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSHServer serves git over SSH to the user git with one key.
type SSHServer struct {
	// URL is the root's, with no trailing slash.
	URL string
	// Key is the client's key, and Identity the same as a file.
	Key      ed25519.PrivateKey
	Identity []byte
	// KnownHosts lists one of the server's two host keys: the one that clients do not prefer.
	KnownHosts []byte
}

// Credentials is the data of a Secret that opens the server.
func (s *SSHServer) Credentials() map[string][]byte {
	return map[string][]byte{"identity": s.Identity, "known_hosts": s.KnownHosts}
}

// SSH starts a server that runs git upload-pack, and nothing else.
func (g *Git) SSH() *SSHServer {
	g.t.Helper()
	client, clientSigner := g.sshKey()
	_, listed := g.sshKey()
	other, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(g.t, err)
	unlisted, err := ssh.NewSignerFromKey(other)
	require.NoError(g.t, err)
	identity, err := ssh.MarshalPrivateKey(client, "")
	require.NoError(g.t, err)

	config := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "git" || !bytes.Equal(key.Marshal(), clientSigner.PublicKey().Marshal()) {
			return nil, errors.New("unknown user or key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(unlisted)
	config.AddHostKey(listed)
	address := g.listen(func(socket *net.TCPConn) { g.serveSSH(socket, config) })
	return &SSHServer{
		URL: "ssh://git@" + address, Key: client, Identity: pem.EncodeToMemory(identity),
		KnownHosts: []byte(knownhosts.Line([]string{address}, listed.PublicKey()) + "\n"),
	}
}

func (g *Git) sshKey() (ed25519.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(g.t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(g.t, err)
	return key, signer
}

func (g *Git) serveSSH(socket net.Conn, config *ssh.ServerConfig) {
	_, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var exec struct{ Command string }
			_ = ssh.Unmarshal(request.Payload, &exec)
			quoted, ok := strings.CutPrefix(exec.Command, "git-upload-pack '")
			_ = request.Reply(ok, nil)
			if ok {
				g.uploadPack(channel, strings.ReplaceAll(strings.TrimSuffix(quoted, "'"), `'\''`, "'"))
			}
		}
	}
}

func (g *Git) uploadPack(channel ssh.Channel, repository string) {
	defer channel.Close()
	cmd := g.command(g.t.Context(), "upload-pack", filepath.Join(g.Root, repository))
	cmd.Stdout = channel
	cmd.Stderr = channel.Stderr()
	in, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(in, channel)
		_ = in.Close()
	}()
	_ = cmd.Run() // the client sees any failure
}

package sourcetest

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/stretchr/testify/require"
)

// Signer is a fresh OpenPGP key for Helm's provenance files.
type Signer struct {
	// Public and Armored are the public key in its two forms.
	Public, Armored []byte
	// Flags make Files.Package sign.
	Flags []string
}

// NewSigner makes a key.
func NewSigner(t testing.TB) Signer {
	t.Helper()
	key, err := openpgp.NewEntity("signer", "", "signer@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	require.NoError(t, err)
	var private, public, armored bytes.Buffer
	require.NoError(t, key.SerializePrivate(&private, nil))
	require.NoError(t, key.Serialize(&public))
	w, err := armor.Encode(&armored, openpgp.PublicKeyType, nil)
	require.NoError(t, err)
	require.NoError(t, key.Serialize(w))
	require.NoError(t, w.Close())
	ring := filepath.Join(Files{"ring": private.String()}.Write(t, t.TempDir()), "ring")
	return Signer{Public: public.Bytes(), Armored: armored.Bytes(), Flags: []string{"--sign", "--key", "signer", "--keyring", ring}}
}

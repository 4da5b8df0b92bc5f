// Package signature checks Helm provenance files and Cosign signatures against given public keys.
// It touches neither the network nor the disk.
package signature

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

const (
	armorStart    = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	maxParsedSums = 1 << 20
)

// VerifyProvenance checks that one of the OpenPGP keys signed a provenance file, and that the
// file names the archive with this digest.
func VerifyProvenance(keys map[string][]byte, provenance []byte, digest string) error {
	ring, err := keyRing(keys)
	if err != nil {
		return err
	}
	block, _ := clearsign.Decode(provenance)
	if block == nil {
		return errors.New("the provenance file holds no signature; sign the chart with `helm package --sign`")
	}
	if _, err := block.VerifySignature(ring, nil); errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return errors.New("the provenance file was signed by none of the trusted keys; " +
			"if you trust its signer, add their key to the chart.verify.secretRef Secret")
	} else if err != nil {
		return fmt.Errorf("the provenance file's signature is not valid: %w; ask the publisher to sign the chart again", err)
	}
	_, sums, _ := bytes.Cut(block.Plaintext, []byte("\n...\n"))
	parsed, _, _ := yamltext.NewBudget(maxParsedSums).Decode(string(sums))
	signed, _ := parsed.(map[string]any)
	files, _ := signed["files"].(map[string]any)
	if !slices.Contains(slices.Collect(maps.Values(files)), any(digest)) {
		return fmt.Errorf("the provenance file is for another archive than %s; ask the publisher to sign the chart again", digest)
	}
	return nil
}

func keyRing(keys map[string][]byte) (openpgp.EntityList, error) {
	var ring openpgp.EntityList
	for _, data := range keys {
		// A Secret may hold other things too, so only having no key at all is an error.
		binary, _ := openpgp.ReadKeyRing(bytes.NewReader(data))
		ring = append(ring, binary...)
		for _, block := range bytes.Split(data, []byte(armorStart))[1:] {
			armored, _ := openpgp.ReadArmoredKeyRing(bytes.NewReader(append([]byte(armorStart), block...)))
			ring = append(ring, armored...)
		}
	}
	if len(ring) == 0 {
		return nil, errors.New("the chart.verify.secretRef Secret holds no OpenPGP public key; add the output of `gpg --export`")
	}
	return ring, nil
}

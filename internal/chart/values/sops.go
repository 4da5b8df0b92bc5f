package values

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// This file reads the SOPS format with age keys. The SOPS library would bring the SDK of every cloud.

const (
	sopsKey      = "sops"
	sealedPrefix = "ENC[AES256_GCM,data:"
)

var sealedValue = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

type sopsMetadata struct {
	Age       []ageStanza `yaml:"age"`
	KeyGroups []struct {
		Age []ageStanza `yaml:"age"`
	} `yaml:"key_groups"`
	LastModified     string `yaml:"lastmodified"`
	MAC              string `yaml:"mac"`
	MACOnlyEncrypted bool   `yaml:"mac_only_encrypted"`
}

// ageStanza is the file's data key, encrypted for one recipient.
type ageStanza struct {
	Recipient string `yaml:"recipient"`
	Enc       string `yaml:"enc"`
}

// decrypt returns the values of each document. One MAC covers all of them.
func decrypt(docs []yamltext.Document, keys *keyring) ([]map[string]any, error) {
	var head struct {
		Metadata sopsMetadata `yaml:"sops"`
	}
	if docs[0].Root.Decode(&head) != nil || head.Metadata.MAC == "" {
		return nil, errors.New("the SOPS metadata is damaged, or the first document lacks it; encrypt the file again")
	}
	block, err := head.Metadata.dataKey(keys)
	if err != nil {
		return nil, err
	}
	d := decryption{block: block, mac: sha512.New(), onlyEncrypted: head.Metadata.MACOnlyEncrypted}
	if d.onlyEncrypted {
		// The format sets this kind of MAC apart by a fixed beginning.
		start := sha256.Sum256([]byte(sopsKey))
		d.mac.Write(start[:])
	}
	var plain []map[string]any
	for _, doc := range docs {
		if doc.Root.Kind != yaml.MappingNode {
			return nil, errChanged
		}
		values, err := d.mapping(doc.Root, "")
		if err != nil {
			return nil, err
		}
		plain = append(plain, values)
	}
	return plain, d.verify(head.Metadata)
}

var errChanged = errors.New("the file was changed after SOPS encrypted it, so its MAC does not match; edit it with sops only")

func (m sopsMetadata) dataKey(keys *keyring) (cipher.Block, error) {
	stanzas := m.Age
	if len(m.KeyGroups) > 1 {
		return nil, errors.New("encrypted with several SOPS key groups, which skeg does not support; use one")
	}
	if len(m.KeyGroups) == 1 {
		stanzas = m.KeyGroups[0].Age
	}
	if len(stanzas) == 0 {
		return nil, errors.New("encrypted with SOPS, but not for an age key, the only kind that skeg supports; add one with sops rotate --add-age")
	}
	var recipients []string
	for _, stanza := range stanzas {
		recipients = append(recipients, stanza.Recipient)
		reader, err := age.Decrypt(armor.NewReader(strings.NewReader(stanza.Enc)), keys.identities...)
		if err != nil {
			continue
		}
		if key, err := io.ReadAll(reader); err == nil {
			return aes.NewCipher(key)
		}
	}
	return nil, keys.noneFits(recipients)
}

type decryption struct {
	block         cipher.Block
	mac           hash.Hash
	onlyEncrypted bool
}

func (d decryption) verify(m sopsMetadata) error {
	modified, err := time.Parse(time.RFC3339, m.LastModified)
	if err != nil {
		return errChanged
	}
	want, _, ok := d.open(m.MAC, modified.Format(time.RFC3339))
	if !ok || subtle.ConstantTimeCompare([]byte(want), fmt.Appendf(nil, "%X", d.mac.Sum(nil))) != 1 {
		return errChanged
	}
	return nil
}

// node decrypts a value. Each one is bound to the keys above it, written like "auth:password:".
func (d decryption) node(n *yaml.Node, keys string) (any, error) {
	switch n.Kind {
	case yaml.MappingNode:
		return d.mapping(n, keys)
	case yaml.AliasNode:
		return d.node(n.Alias, keys)
	case yaml.SequenceNode:
		items := []any{}
		for _, child := range n.Content {
			if m := sealedValue.FindStringSubmatch(child.Value); m != nil && m[4] == "comment" {
				continue
			}
			item, err := d.node(child, keys)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	default:
		return d.scalar(n, keys)
	}
}

func (d decryption) mapping(n *yaml.Node, keys string) (map[string]any, error) {
	fields := map[string]any{}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i].Value
		if keys == "" && key == sopsKey {
			continue
		}
		value, err := d.node(n.Content[i+1], keys+key+":")
		if err != nil {
			return nil, err
		}
		if n.Content[i].Tag == "!!merge" || key == "<<" {
			mergeInto(fields, value)
		} else {
			fields[key] = value
		}
	}
	return fields, nil
}

// mergeInto applies <<, which SOPS keeps as a key, in the way that Helm would after sops decrypt.
func mergeInto(fields map[string]any, value any) {
	switch v := value.(type) {
	case map[string]any:
		for key, child := range v {
			fields[key] = child
		}
	case []any:
		for i := len(v) - 1; i >= 0; i-- {
			mergeInto(fields, v[i])
		}
	}
}

func (d decryption) scalar(n *yaml.Node, keys string) (any, error) {
	if !strings.HasPrefix(n.Value, sealedPrefix) {
		return d.plainScalar(n)
	}
	text, kind, ok := d.open(n.Value, keys)
	var value any = text
	var err error
	switch kind {
	case "int", "float":
		value, err = strconv.ParseFloat(text, 64)
	case "bool":
		if value, err = strconv.ParseBool(text); err == nil {
			text = macBool(value == true)
		}
	}
	if !ok || err != nil {
		return nil, &yamltext.Error{Line: n.Line, Cause: "this value was changed or moved after SOPS encrypted it; edit the file with sops only"}
	}
	d.mac.Write([]byte(text))
	return value, nil
}

// plainScalar reads a value that the file's rules left unencrypted.
func (d decryption) plainScalar(n *yaml.Node) (any, error) {
	var value any
	if n.Decode(&value) != nil {
		return nil, errChanged
	}
	text := fmt.Sprint(value)
	switch v := value.(type) {
	case nil:
		return value, nil
	case bool:
		text = macBool(v)
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		text = v.Format(time.RFC3339Nano)
		value = text
	case int, int64, uint64:
		value, _ = strconv.ParseFloat(text, 64)
	}
	if !d.onlyEncrypted {
		d.mac.Write([]byte(text))
	}
	return value, nil
}

func macBool(b bool) string {
	if b {
		return "True"
	}
	return "False"
}

// open decrypts one ENC[...] value and returns the name of its type.
func (d decryption) open(sealed, boundTo string) (text, kind string, ok bool) {
	m := sealedValue.FindStringSubmatch(sealed)
	if m == nil {
		return "", "", false
	}
	data, errData := base64.StdEncoding.DecodeString(m[1])
	nonce, errNonce := base64.StdEncoding.DecodeString(m[2])
	tag, errTag := base64.StdEncoding.DecodeString(m[3])
	gcm, errGCM := cipher.NewGCMWithNonceSize(d.block, len(nonce))
	if errors.Join(errData, errNonce, errTag, errGCM) != nil {
		return "", "", false
	}
	plain, err := gcm.Open(nil, nonce, append(data, tag...), []byte(boundTo))
	return string(plain), m[4], err == nil
}

package values

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// keyring holds the age identities that a request may use.
type keyring struct {
	identities []age.Identity
	// problems say why places gave no key. They matter only when no identity fits.
	problems []error
	remedy   string
}

// keyring reads the keys when the first encrypted layer needs them.
func (r *resolver) keyring(ctx context.Context) *keyring {
	if r.keys != nil {
		return r.keys
	}
	r.keys = &keyring{remedy: "name a Secret that holds the age key in spec.decryption.secretRef"}
	if d := r.Release.Spec.Decryption; d != nil {
		entries, err := r.readObject(ctx, Reference{KindSecret, r.Release.Namespace, d.SecretRef.Name})
		if err != nil {
			r.keys.problems = append(r.keys.problems, fmt.Errorf("spec.decryption: %w", err))
		}
		for _, key := range sortedKeys(entries) {
			r.keys.add(Global{KindSecret, d.SecretRef.Name, key}.String(), entries[key])
		}
	}
	if r.UserKeys {
		r.keys.remedy += ", or set SOPS_AGE_KEY_FILE"
		r.keys.addUserKeys()
	}
	return r.keys
}

func (k *keyring) addUserKeys() {
	if keys := os.Getenv("SOPS_AGE_KEY"); keys != "" {
		k.add("SOPS_AGE_KEY", []byte(keys))
	}
	if file := os.Getenv("SOPS_AGE_KEY_FILE"); file != "" {
		// The variable may hold the key itself by mistake, so its value is not repeated.
		if data, err := os.ReadFile(file); err != nil {
			k.problems = append(k.problems, fmt.Errorf("read SOPS_AGE_KEY_FILE: %w", errors.Unwrap(err)))
		} else {
			k.add("SOPS_AGE_KEY_FILE", data)
		}
	}
	// SOPS respects XDG_CONFIG_HOME on macOS too.
	dir := os.Getenv("XDG_CONFIG_HOME")
	if dir == "" {
		var err error
		if dir, err = os.UserConfigDir(); err != nil {
			return
		}
	}
	file := filepath.Join(dir, "sops", "age", "keys.txt")
	if data, err := os.ReadFile(file); err == nil {
		k.add(file, data)
	} else if !errors.Is(err, fs.ErrNotExist) {
		k.problems = append(k.problems, err)
	}
}

// add takes each line by itself, so that a plugin's identity in the file does not spoil the others.
func (k *keyring) add(place string, data []byte) {
	text, _ := yamltext.Text(data)
	before := len(k.identities)
	for line := range strings.Lines(text) {
		// The parser's error may quote the key.
		if identities, err := age.ParseIdentities(bytes.NewBufferString(strings.TrimSpace(line))); err == nil {
			k.identities = append(k.identities, identities...)
		}
	}
	if len(k.identities) == before {
		k.problems = append(k.problems, fmt.Errorf("%s holds no age key (a line that starts with AGE-SECRET-KEY-)", place))
	}
}

func (k *keyring) noneFits(recipients []string) error {
	err := fmt.Errorf("encrypted with SOPS for %s, and there is no key for that; %s", strings.Join(recipients, ", "), k.remedy)
	for _, problem := range k.problems {
		err = fmt.Errorf("%w; %w", err, problem)
	}
	return err
}

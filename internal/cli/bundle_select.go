package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// openBundle puts the releases of a bundle that -f names among the files' releases.
func (a *app) openBundle(s *selection, files *input.Set) error {
	switch {
	case len(files.BundleFiles) == 0 && len(s.profiles)+len(s.secretInputs) > 0:
		return errors.New("--profile and --secret-input go only with a bundle; give its file with -f")
	case len(files.BundleFiles) == 0:
		return nil
	case len(files.BundleFiles) > 1 || len(files.Releases) > 0 || s.allNamespaces:
		return errors.New("a bundle cannot be combined with another bundle, a HelmRelease or -A; run a command for each")
	}
	secrets, err := readSecretInputs(s.secretInputs)
	if err != nil {
		return err
	}
	file := files.BundleFiles[0]
	namespace, given := a.cluster.namespace()
	parsed, err := bundle.Parse(file.Data)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	set, err := parsed.Select(bundle.Selection{Profiles: s.profiles, Namespace: namespace, SecretInputs: secrets})
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	files.Releases = batch.ReleasesOf(set)
	if given && !slices.ContainsFunc(files.Releases, func(declared input.Release) bool { return declared.Object.Namespace == namespace }) {
		return fmt.Errorf("%s: each of its releases names a namespace, and none is %q, which -n asks for; leave out -n", file.Name, namespace)
	}
	for i := range files.Releases {
		files.Releases[i].File = file.Name
	}
	return nil
}

// readSecretInputs quotes nothing after the =, which may be the secret itself.
func readSecretInputs(flags []string) (map[string][]byte, error) {
	secrets := map[string][]byte{}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		file, ok := strings.CutPrefix(value, "@")
		if !ok {
			return nil, errors.New("--secret-input takes NAME=@FILE; a secret on the command line could be seen by every user of this machine")
		}
		if _, twice := secrets[name]; twice {
			return nil, fmt.Errorf("--secret-input %s is given twice", name)
		}
		data, err := os.ReadFile(file)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			return nil, fmt.Errorf("--secret-input %s: read the file after the @: %w", name, err)
		}
		secrets[name] = data
	}
	return secrets, nil
}

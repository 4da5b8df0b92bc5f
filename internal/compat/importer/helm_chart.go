package importer

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"

	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/index"
)

// helmRepository is one that `helm repo add` has stored.
type helmRepository struct {
	Name     string `json:"name"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// locateChart finds the one thing that Helm does not record: where the chart came from.
func (d *draft) locateChart(name, version string) {
	d.spec.Chart = v1.Chart{Name: name, Version: version, Repository: cmp.Or(d.Repositories[name], d.Repositories[""])}
	if d.spec.Chart.Repository != "" {
		return
	}
	offering := slices.DeleteFunc(helmRepositories(), func(r helmRepository) bool { return !r.offers(name, version) })
	if len(offering) == 0 || slices.ContainsFunc(offering, func(r helmRepository) bool { return r.URL != offering[0].URL }) {
		d.spec.Chart = v1.Chart{Path: "./" + name + "-" + version + ".tgz"}
		d.hold("", "Helm does not record where a chart came from, and %d of your helm repositories list %s %s; give --repository, or correct spec.chart",
			len(offering), name, version)
		return
	}
	repository := offering[0]
	d.spec.Chart.Repository = repository.URL
	d.note("", "Helm does not record where a chart came from; %s is the one of your helm repositories that lists %s %s", repository.Name,
		name, version)
	if repository.Password != "" {
		login := d.store(forLogin, map[string][]byte{"username": []byte(repository.Username), "password": []byte(repository.Password)})
		d.spec.Chart.SecretRef = &v1.SecretReference{Name: login}
		d.note("", "the Secret %s has your own login for that repository", login)
	}
}

// helmRepositories returns none if the file cannot be read: it is only a hint.
func helmRepositories() []helmRepository {
	data, err := os.ReadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml")))
	var file struct {
		Repositories []helmRepository `json:"repositories"`
	}
	if err != nil || yaml.Unmarshal(data, &file) != nil {
		return nil
	}
	return file.Repositories
}

// offers goes by the index that helm has cached.
func (r helmRepository) offers(chart, version string) bool {
	file, err := os.Open(filepath.Join(cmp.Or(os.Getenv("HELM_REPOSITORY_CACHE"), helmpath.CachePath("repository")),
		helmpath.CacheIndexFile(r.Name)))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	charts, err := index.Scan(io.NewSectionReader(file, 0, info.Size()))
	if err != nil || !charts.Has(chart) {
		return false
	}
	entries, _ := charts.Entries(file, chart)
	return slices.ContainsFunc(entries, func(entry index.Entry) bool { return entry.Version == version })
}

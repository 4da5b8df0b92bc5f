package importer

import (
	"context"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
)

const argoSecretType = "argocd.argoproj.io/secret-type"

func (d *draft) argoChart(ctx context.Context, source node) {
	field := source.at("repoURL")
	revision := source.at("targetRevision").text()
	address := field.required()
	name := source.at("chart").text()
	folder := source.at("path").text()
	chart := &d.spec.Chart
	switch {
	case strings.HasPrefix(address, "oci://"):
		// With the scheme, the URL names the chart itself.
		d.setArtifact(field, address)
		if chart.Version = strings.ReplaceAll(revision, "_", "+"); strings.HasPrefix(revision, "sha256:") {
			chart.Version = ""
			chart.Digest = revision
		}
	case name != "" && !strings.Contains(address, "://"):
		parent, last := path.Split(name)
		*chart = v1.Chart{Repository: "oci://" + path.Join(address, parent), Name: last, Version: revision}
	case name != "":
		*chart = v1.Chart{Repository: repositoryURL(field, address), Name: name, Version: revision}
	default:
		*chart = v1.Chart{Git: address, Ref: revision, Path: path.Clean(strings.TrimLeft(folder, "/"))}
		if revision == "HEAD" {
			chart.Ref = ""
		}
	}
	if chart.Version == "*" {
		chart.Version = ""
	}
	d.argoLogin(ctx, field.String(), address)
}

// argoLogin copies the credentials that Argo CD has for the chart's repository.
func (d *draft) argoLogin(ctx context.Context, field, address string) {
	secret, entries, err := d.argoRepository(ctx, address)
	if err != nil {
		d.note(field, "Argo CD's credentials could not be read; if the repository is private, set spec.chart.secretRef")
	}
	login := map[string][]byte{}
	for theirs, ours := range map[string]string{
		"username": "username", "password": "password", "bearerToken": "bearerToken", "sshPrivateKey": "identity",
		"tlsClientCertData": "tls.crt", "tlsClientCertKey": "tls.key",
	} {
		if len(entries[theirs]) > 0 {
			login[ours] = entries[theirs]
		}
	}
	d.spec.Chart.PlainHTTP = string(entries["insecureOCIForceHttp"]) == "true"
	for _, key := range []string{"githubAppPrivateKey", "gcpServiceAccountKey", "useAzureWorkloadIdentity", "azureServicePrincipalClientId",
		"insecure", "enableLfs", "proxy"} {
		if value := string(entries[key]); value != "" && value != "false" {
			d.lose(field, "skeg has no counterpart of %s in the Secret %s", key, secret)
		}
	}
	if len(login) > 0 {
		d.noteCopy(field, d.origin.GetNamespace(), secret, forLogin)
	}
	if login["identity"] != nil {
		hosts, _ := d.readEntries(ctx, "ConfigMap", d.origin.GetNamespace(), "argocd-ssh-known-hosts-cm")
		if login["known_hosts"] = hosts["ssh_known_hosts"]; login["known_hosts"] == nil {
			delete(login, "known_hosts")
			d.lose(field, "Argo CD's known hosts could not be read; add known_hosts to the Secret %s", d.ownName(forLogin))
		}
	} else if d.spec.Chart.Git != "" && isSSH(address) {
		d.note(field, "no SSH key was found for it; give identity and known_hosts in spec.chart.secretRef")
	}
	if parsed, err := gitrepo.ParseURL(strings.Replace(d.spec.Chart.Repository+d.spec.Chart.Git, "oci://", "https://", 1)); err == nil {
		authorities, _ := d.readEntries(ctx, "ConfigMap", d.origin.GetNamespace(), "argocd-tls-certs-cm")
		if authority := authorities[parsed.Hostname()]; authority != nil {
			login["ca.crt"] = authority
		}
	}
	if len(login) > 0 {
		d.spec.Chart.SecretRef = &v1.SecretReference{Name: d.store(forLogin, login)}
	}
}

// argoRepository returns the Secret for a URL: the repository's own if that has a login, or else the template with the longest prefix.
func (d *draft) argoRepository(ctx context.Context, address string) (name string, entries map[string][]byte, err error) {
	secrets, err := d.source.list(ctx, schema.GroupKind{Kind: "Secret"}, d.origin.GetNamespace(), argoSecretType+" in (repository,repo-creds)")
	if err != nil {
		return "", nil, err
	}
	normal := func(url string) string {
		return strings.TrimSuffix(strings.TrimRight(strings.ToLower(strings.TrimSpace(url)), "/"), ".git")
	}
	spec, _ := d.origin.Object["spec"].(map[string]any)
	best := -1
	for _, secret := range secrets {
		data, err := secret.entries()
		// One that is kept for another project must not reach this Application's namespace.
		if project := string(data["project"]); err != nil || (project != "" && spec["project"] != project) {
			continue
		}
		url := normal(string(data["url"]))
		rank := -1
		switch own := secret.GetLabels()[argoSecretType] == "repository"; {
		case own && url == normal(address):
			if rank = 0; len(data["password"])+len(data["sshPrivateKey"])+len(data["bearerToken"])+len(data["tlsClientCertKey"])+len(data["githubAppPrivateKey"]) > 0 {
				rank = len(address) + 1
			}
		case !own && url != "" && strings.HasPrefix(normal(address), url):
			rank = len(url)
		}
		if rank > best {
			name = secret.GetName()
			entries = data
			best = rank
		}
	}
	return name, entries, nil
}

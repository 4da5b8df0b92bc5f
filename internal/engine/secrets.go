package engine

import (
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	// Shorter data in a Secret, such as a port or a user name, would hide half of every plan.
	secretDataLength = 6
	// A revision's other secrets share a Secret with the held values, which must always fit.
	storedSecretBytes = 64 << 10
)

// secretPaths returns the paths of a revision's values that are secret.
func (p *planner) secretPaths(of *storage.Revision) []string {
	if inputs := p.stored.InputsOf(of.Header); inputs.FromDeclaration() {
		return inputs.SecretPaths
	}
	return p.stored.State.SecretPaths
}

func (p *planner) learnStoredSecrets() {
	p.secrets.Add(p.held.Secrets()...)
	p.secrets.Add(p.stored.State.Secrets...)
	p.learnTracesSinceDeployed()
	for _, stored := range slices.Compact([]*storage.Revision{p.stored.Latest, p.stored.Deployed}) {
		if stored != nil {
			p.learnRevision(stored)
		}
	}
}

// learnRevision learns the secrets of a stored revision, and what they became.
func (p *planner) learnRevision(stored *storage.Revision) {
	p.secrets.Add(values.SecretsAt(stored.Values, p.secretPaths(stored))...)
	p.learnSecretData(stored.Contents)
	p.secrets.Learn(stored.Secrecy.Content, p.traceOf(stored, p.declaredInline(), nil))
}

func (p *planner) learnSecretData(contents *manifest.Contents) {
	for _, object := range contents.All() {
		p.secrets.Add(slices.DeleteFunc(object.SecretValues(), func(value string) bool { return len(value) < secretDataLength })...)
	}
}

// hideSecretValues hides the changed values that end up in a Secret, whichever layer they came from.
func (p *planner) hideSecretValues() {
	for i, value := range p.result.Values {
		p.result.Values[i].Before, p.result.Values[i].After = diff.HideParts(p.secrets, value.Before, value.After)
	}
	// Warnings are about to be stored, and shown in the status.
	p.hideInFindings(p.findings)
}

// unheldSecrets returns the secrets in this and earlier revisions that a later plan could not otherwise know.
func (p *planner) unheldSecrets(output *render.Output, text string) []string {
	inText := redact.Within(text)
	present := slices.DeleteFunc(slices.Clone(output.Secrets), func(secret string) bool {
		return !inText(secret) && !inText(base64.StdEncoding.EncodeToString([]byte(secret)))
	})
	var kept []string
	seen := sets.New(output.Held.Secrets()...)
	size := 0
	for _, secret := range slices.Concat(present, p.held.Secrets(), p.stored.State.Secrets) {
		if !seen.Has(secret) && size+len(secret) <= storedSecretBytes {
			kept = append(kept, secret)
			size = size + len(secret)
		}
		seen.Insert(secret)
	}
	return kept
}

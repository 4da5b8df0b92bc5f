package engine

import (
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/secrecy"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/redact"
)

// A revision's other secrets share a Secret with the held values, which must always fit.
const storedSecretBytes = 64 << 10

func (p *planner) storedSecrets() secrecy.Stored {
	return secrecy.Stored{Release: p.stored, Held: p.held, Spec: p.release.Spec}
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

package engine

import (
	"context"
	"slices"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/phrase"
)

// takeBack gives an install the generated values that an uninstall has kept, if any of their claims is still there.
// It returns the Secret that they were in, which the install deletes once the state has them.
func (p *planner) takeBack(ctx context.Context) ([]storage.Target, error) {
	if p.stored.Deployed != nil || p.unreadable != nil {
		return nil, nil //nolint:nilerr // Planning goes on, to name every other missing permission.
	}
	kept, err := p.store.Kept(ctx)
	if kept == nil {
		return nil, err
	}
	p.state.Claims = slices.Concat(p.state.Claims, kept.Claims)
	claims, err := p.claimsInUse(ctx)
	if err != nil || len(claims) == 0 {
		return []storage.Target{kept.Secret}, err
	}
	// An earlier attempt at this install has taken the table already.
	if p.held.IsZero() {
		p.held = kept.Held
		p.secrets.Add(kept.Held.Secrets()...)
	}
	p.state.Copies = latestCopies(p.state.Copies, kept.Copies)
	var names []string
	for _, claim := range claims {
		names = append(names, claim.GetName())
	}
	p.findings = append(p.findings, finding.Warning(finding.GeneratedValuesKept, kept.Secret.String(),
		"the install takes back the passwords and other generated values that an uninstall kept in it, for these claims: "+phrase.List(names, 5),
		"To start with new ones, delete the claims first."))
	return []storage.Target{kept.Secret}, nil
}

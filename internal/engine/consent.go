package engine

import (
	"context"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/plan"
)

// weighLosses lowers to a warning the finding of each lost password that the user gave up, or that no stored data can need.
func (p *planner) weighLosses(ctx context.Context, losses []stablevalues.Loss) error {
	claim := ""
	if slices.ContainsFunc(losses, func(loss stablevalues.Loss) bool { return loss.NeedsData && !givenUp(p.release.Spec, loss) }) {
		claims, err := p.claimsInUse(ctx)
		if err != nil {
			return err
		}
		if len(claims) > 0 {
			claim = claims[0].GetName()
		}
	}
	for _, loss := range losses {
		switch i := slices.Index(p.findings, loss.Finding); {
		case i < 0:
		case givenUp(p.release.Spec, loss) || loss.NeedsData && claim == "":
			p.findings[i].Severity = plan.SeverityWarning
			p.findings[i].Remedy = loss.ToKeep
		case loss.NeedsData:
			p.findings[i].Message += "; the data in PersistentVolumeClaim " + claim + " may need the old one"
		}
	}
	return nil
}

// givenUp reports whether allowDataLoss names the object that loses the password, or the one that takes its place.
func givenUp(spec v1.HelmReleaseSpec, loss stablevalues.Loss) bool {
	return slices.ContainsFunc(loss.Fields, func(field stablevalues.Destination) bool {
		return slices.Contains(spec.AllowDataLoss, v1.DataReference{Kind: field.Kind, Name: field.Name})
	})
}

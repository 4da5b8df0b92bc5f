package migrate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// attempt is a revision that may have objects in the cluster.
type attempt struct {
	entry entry
	text  manifest.Text
	began time.Time
}

// deployed returns the latest revision that succeeded and has not been deleted since, or 0.
// After a failed rollback there may be none that says DEPLOYED.
func (p *Plan) deployed() (superseded int) {
	for _, e := range slices.Backward(p.entries) {
		switch e.code {
		case "DEPLOYED", "DELETING":
			return e.revision
		case "DELETED":
			return superseded
		case "SUPERSEDED":
			superseded = max(superseded, e.revision)
		}
	}
	return superseded
}

// planRevisions decodes one record at a time, and returns the revisions from the deployed one on.
func (p *Plan) planRevisions(ctx context.Context) (standing []attempt, err error) {
	converted, _ := p.stored.Last()
	deployed := p.deployed()
	// A rollback has its own time, and the manifest of an earlier render.
	firstRendered := map[[sha256.Size]byte]time.Time{}
	for _, e := range p.entries {
		record, err := p.read(ctx, e)
		if err != nil {
			return nil, err
		}
		if record == nil || !p.fits(e, record) {
			continue
		}
		digest := sha256.Sum256([]byte(record.Manifest))
		if firstRendered[digest].IsZero() {
			firstRendered[digest] = record.Info.LastDeployed
		}
		if record.Info.Status == common.StatusUninstalled {
			standing = nil
		} else if e.revision >= deployed {
			standing = append(standing, attempt{e, manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks}, record.Info.LastDeployed})
		}
		if e.revision > converted.Revision {
			p.Revisions = append(p.Revisions, revisionOf(e, record, deployed, firstRendered[digest]))
		}
	}
	return standing, nil
}

func (p *Plan) fits(e entry, record *helm.Release) bool {
	if record.Namespace != p.Namespace {
		p.lose(e, finding.IdentityChanged, fmt.Sprintf("it is of an earlier release of this name in another namespace than %s", p.Namespace))
		return false
	}
	_, err := storage.EncodeRecord(record)
	if errors.Is(err, storage.ErrTooLarge) {
		p.lose(e, finding.RecordTooLarge, err.Error())
	} else if err != nil {
		p.lose(e, finding.InvalidObject, "it cannot be written as Helm's record: "+err.Error())
	}
	return err == nil
}

func revisionOf(e entry, record *helm.Release, deployed int, rendered time.Time) Revision {
	r := Revision{
		Revision: e.revision, Chart: record.Chart.Name() + "-" + record.Chart.Metadata.Version,
		TillerStatus: e.code, Status: record.Info.Status, entry: e, rendered: rendered,
	}
	switch {
	case r.Status == common.StatusDeployed && e.revision != deployed:
		r.Status = common.StatusSuperseded
		r.Note = "a later revision replaced it"
	case r.Status.IsPending():
		r.Status = common.StatusFailed
		r.Note = "Tiller never finished it"
	}
	return r
}

package engine

import (
	"encoding/json"
	"errors"

	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// What is this small before it is packed needs no trial.
const surelyFits = 256 << 10

// checkSizes blocks a revision whose record or state would outgrow a Secret half-way through the operation.
func (p *planner) checkSizes(record *helm.Release) error {
	if err := checkRecordSize(record); errors.Is(err, storage.ErrTooLarge) {
		p.block(finding.RecordTooLarge, err.Error()+", even without the chart's files",
			"Move large data out of the templates and values, or split the release.")
		return nil
	} else if err != nil {
		return err
	}
	fits, err := p.stateFits()
	if err == nil && !fits {
		p.block(finding.RecordTooLarge, "the release's state, with its held values, would exceed the 1 MiB that a Secret holds",
			"Give the chart its large generated values through spec.valuesFrom, or split the release.")
	}
	return err
}

// checkRecordSize counts what cannot be left out of a record, which seldom comes near the limit even uncompressed.
func checkRecordSize(record *helm.Release) error {
	rest, err := json.Marshal([]any{record.Config, record.Chart.Values, record.Chart.Metadata, record.Info})
	if err != nil || len(manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks}.String())+len(rest) < surelyFits {
		return err
	}
	_, err = storage.EncodeRecord(record)
	return err
}

// stateFits also tries the state as a resumed operation stores it, with the new held values in place of the old.
func (p *planner) stateFits() (bool, error) {
	const perObject = 1 << 10
	resumed := p.state
	resumed.Held = p.state.Operation.Held
	size := perObject * (len(p.state.PruneCandidates) + len(p.state.Operation.Hooks))
	for _, secret := range append(p.state.Held.Secrets(), resumed.Held.Secrets()...) {
		size += len(secret)
	}
	if size < surelyFits {
		return true, nil
	}
	if fits, err := p.state.Fits(); !fits {
		return false, err
	}
	return resumed.Fits()
}

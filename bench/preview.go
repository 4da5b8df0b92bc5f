package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"bytes"
)

// comparePreviews installs one release, and then has skeg and helm take turns at previewing its upgrade.
func comparePreviews(ctx context.Context, o options, s scenario) (err error) {
	st, err := newStage(ctx, o, s)
	defer func() { err = errors.Join(err, st.close()) }()
	if err != nil {
		return err
	}
	if _, err := st.runSkeg(ctx, "apply", 1); err != nil {
		return err
	}
	values, err := st.valuesOf(2)
	if err != nil {
		return err
	}
	names := []string{"skeg plan", "helm upgrade --dry-run=server"}
	previews := []func() ([]byte, error){
		func() ([]byte, error) { return st.runSkeg(ctx, "plan", 2) },
		func() ([]byte, error) {
			return st.runHelm(ctx, values, "upgrade", nameOf(0), st.archive, "--namespace", namespaceOf(0), "--values", "-", "--dry-run=server")
		},
	}
	results := make([][]result, len(previews))
	// The first round fills helm's cache of discovery, and is not counted.
	for round := range o.runs + 1 {
		for i, preview := range previews {
			measured, err := st.measurePhase(ctx, func() error { return showsChange(preview()) })
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			if round > 0 {
				results[i] = append(results[i], result{upgrade: measured})
			}
		}
	}
	printPreviews(st.chartName, names, results)
	return nil
}

func (st *stage) runSkeg(ctx context.Context, verb string, revision int) ([]byte, error) {
	values, err := st.valuesOf(revision)
	if err != nil {
		return nil, err
	}
	archive, err := filepath.Abs(st.archive)
	if err != nil {
		return nil, err
	}
	declared := fmt.Appendf(nil, "{apiVersion: skeg.dev/v1, kind: HelmRelease, metadata: {name: %s, namespace: %s}, spec: {chart: {path: %q}, wait: None, values: %s}}",
		nameOf(0), namespaceOf(0), archive, values)
	if err := os.WriteFile(st.path("release.yaml"), declared, 0o600); err != nil {
		return nil, err
	}
	output, err := st.command(ctx, st.skeg, verb, "-f", st.path("release.yaml")).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("skeg %s: %w: %s", verb, err, output)
	}
	return output, nil
}

func showsChange(output []byte, err error) error {
	if err == nil && !bytes.Contains(output, []byte(marker(2))) {
		return errors.New("the changed value is not in its output; give another with -change")
	}
	return err
}

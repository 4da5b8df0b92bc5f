package stablevalues

import (
	"encoding/base64"
	"maps"
	"slices"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

// read is one call of lookup.
type read struct {
	file    string
	object  Destination
	content map[string]any
}

// NoteLookup tells the pass what a template read from the cluster. The content is not changed.
func (p *Pass) NoteLookup(kind, namespace, name string, content map[string]any) {
	p.reads = append(p.reads, read{file: p.File(), object: Destination{Kind: kind, Namespace: namespace, Name: name}, content: content})
}

// SecretData lists the data of a Secret or of a list of them, both in base64 and decoded.
func SecretData(content map[string]any) []string {
	var secrets []string
	items, _ := content["items"].([]any)
	for _, item := range items {
		if secret, ok := item.(map[string]any); ok {
			secrets = append(secrets, SecretData(secret)...)
		}
	}
	data, _ := content["data"].(map[string]any)
	for _, item := range data {
		encoded, _ := item.(string)
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil && encoded != "" {
			secrets = append(secrets, encoded, string(decoded))
		}
	}
	return secrets
}

// readObject returns the Secret or ConfigMap that a lookup found, or else nil.
func (s *session) readObject(r read) *object {
	if r.object.Name == "" || r.object.Kind != kindSecret && r.object.Kind != kindConfigMap {
		return nil
	}
	return s.parser.live(r.content)
}

// readBack returns the keys that the chart looked up and rendered as it found them.
func (s *assignment) readBack() map[Destination]*leaf {
	fields := map[Destination]*leaf{}
	for _, r := range s.final.reads {
		if !s.hasGenerators {
			break
		}
		for _, live := range s.readObject(r).payload() {
			own := s.output.object(r.object)
			if field := own.leaf(live.key); field != nil && field.text == live.text && !s.flow.reaches(own.destination(live.key)) {
				fields[own.destination(live.key)] = field
			}
		}
	}
	return fields
}

func (flow *dataflow) reaches(d Destination) bool {
	return slices.ContainsFunc(flow.units, func(u *unit) bool {
		return slices.ContainsFunc(u.outputs, func(l outputField) bool { return l.Destination == d })
	})
}

// watchCertificates notes when the certificates expire that the chart keeps for itself.
func watchCertificates(readBack map[Destination]*leaf) []watchedCertificate {
	var watched []watchedCertificate
	for d, field := range readBack {
		if blocks := findPEM(field.text, labelCertificate); len(blocks) > 0 {
			if cert, err := parseCertificate(blocks[0]); err == nil {
				watched = append(watched, watchedCertificate{d, lifetime{cert.NotBefore, cert.NotAfter}})
			}
		}
	}
	slices.SortFunc(watched, func(a, b watchedCertificate) int { return compareDestinations(a.Destination, b.Destination) })
	return watched
}

// keptByChart tells of the selected keys that would be generated if the chart did not look them up.
func (s *assignment) keptByChart(job Job) []plan.Finding {
	readBack := s.readBack()
	if len(readBack) == 0 {
		return nil
	}
	offline, err := s.probe(job.Offline, nil)
	var findings []plan.Finding
	for _, d := range slices.SortedFunc(maps.Keys(readBack), compareDestinations) {
		if job.Rotate.matches(d) && (err != nil || offline.reaches(d)) {
			findings = append(findings, warning(finding.GeneratedValueKeptByChart, d, remedyChartKept,
				"%s is not rotated, because the chart keeps it through lookup", d.Key))
		}
	}
	return findings
}

package stablevalues

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skeg-dev/skeg/plan"
)

// Chart runs a chart's templates once, with the pass's functions, and returns the text of each file.
type Chart func(*Pass) (map[string]string, error)

// Job is a render whose generated values are to be held.
type Job struct {
	Chart Chart
	// HasGenerators says that the chart's templates name a generator, whether or not they call it.
	HasGenerators bool
	// Namespace is that of objects that name none.
	Namespace string
	Held      Table
	Now       time.Time
	// Revision is the number of the one that is being made.
	Revision int

	// Previous is nil when the release has no record.
	Previous *Revision
	// Live reads an object from the cluster, for a release with no record or a foreign one. It may be nil.
	Live func(apiVersion, kind, namespace, name string) (map[string]any, error)

	Rotate *Selection
	// Offline is Chart as a first install without a cluster. Rotation tells by it what the chart keeps for itself.
	Offline Chart
}

// Revision is the revision that is deployed.
type Revision struct {
	Manifest string
	// Chart is today's chart with that revision's values.
	Chart                 Chart
	SameChart, SameValues bool
	// Foreign says that the revision was not rendered from Job.Held.
	Foreign bool
	// Overwritten says that helm has since made revisions of its own, whose values are not to be kept.
	Overwritten bool
}

// Result is a render with its generated values held.
type Result struct {
	Files map[string]string
	// Alternate is Files with every drawn value different, or nil when no field depends on one.
	Alternate map[string]string
	Held      Table
	// Secrets lists every generated value, held or not.
	Secrets []string
	// Findings includes those of Losses.
	Findings []plan.Finding
	Losses   []Loss
	Rotated  []Entry
	// MadeUp says that some field depends on a generated value.
	MadeUp bool
}

// session is what the passes of one job share.
type session struct {
	source        *source
	parser        *parser
	deployed      *deployedObjects
	hasGenerators bool
	foreign       bool
	sameChart     bool
	// drawn lists the values made so far, to keep them out of errors.
	drawn []string
}

func newSession(job Job, src *source) *session {
	parser := &parser{namespace: job.Namespace, parsed: map[string][]*object{}}
	s := &session{
		source: src, parser: parser, hasGenerators: job.HasGenerators, drawn: job.Held.Secrets(),
		deployed: &deployedObjects{parser: parser, read: job.Live, live: map[Destination]*object{}, unread: map[string]bool{}},
	}
	if job.Previous != nil {
		s.deployed.manifest = parser.rendering(map[string]string{"": job.Previous.Manifest})
		s.foreign = job.Previous.Foreign
		s.deployed.foreign = job.Previous.Foreign
		s.sameChart = job.Previous.SameChart
		s.deployed.overwritten = job.Previous.Overwritten
	} else if job.Held.restored != "" {
		s.deployed.manifest = parser.rendering(map[string]string{"": job.Held.restored})
		s.foreign = true
		s.deployed.foreign = true
	}
	return s
}

func (s *session) run(chart Chart, orders map[string][]string, supply func(*call) (value, error)) (*Pass, error) {
	pass := &Pass{supply: supply, orders: orders}
	pass.Restart()
	files, err := chart(pass)
	if err != nil {
		secrets := slices.Clone(s.drawn)
		for _, c := range pass.calls {
			secrets = append(secrets, record{Type: c.request.sort(), Value: c.value.text, Key: c.value.key}.secrets()...)
		}
		return nil, Redact(err, secrets)
	}
	pass.output = s.parser.rendering(files)
	return pass, nil
}

func (s *session) probe(chart Chart, orders map[string][]string) (*dataflow, error) {
	first, err := s.firstPass(chart, orders)
	if err != nil {
		return nil, err
	}
	return s.analyze(chart, first)
}

// Resolve renders the job's chart so that every destination keeps the value that it has.
func Resolve(job Job) (*Result, error) {
	s := newSession(job, newSource(job.Now))
	flow, err := s.probe(job.Chart, job.Held.orders)
	if err != nil {
		return nil, err
	}
	held := job.Held
	retraced := needsRetracing(job, flow)
	if s.foreign {
		held = held.doubted()
	}
	if retraced {
		held = s.recoverFromPrevious(job.Previous, held)
	}
	if len(held.orders)+len(job.Held.orders) > 0 && !reflect.DeepEqual(held.orders, job.Held.orders) {
		if flow, err = s.probe(job.Chart, held.orders); err != nil {
			return nil, err
		}
	}
	st, err := s.assign(flow, terms{held: held, rotate: job.Rotate})
	if err != nil {
		return nil, err
	}
	shown, pins := st.pinAll(held.pins, job.Previous == nil, false)
	if !retraced && job.Previous != nil && st.checksumMoves(shown) {
		shown, pins = st.applyPins(slices.Concat(pins, s.recoverFromPrevious(job.Previous, held).pins))
	}
	return st.result(job, shown, pins)
}

func (s *assignment) result(job Job, shown *rendering, pins []pin) (*Result, error) {
	s.notePinned(shown)
	pins = s.keptPins(s.table(), pins)
	s.noteBrokenPins(pins)
	s.noteRevision(job)
	result := &Result{Files: shown.files}
	result.Findings, result.Losses = s.review(shown)
	result.Held = s.table()
	result.Held.pins = pins
	result.Losses = append(result.Losses, s.evictions()...)
	for _, loss := range result.Losses {
		result.Findings = append(result.Findings, loss.Finding)
	}
	result.Findings = append(result.Findings, result.Held.Findings(job.Now)...)
	secrets := result.Held.Secrets()
	replaced := s.dropped
	for _, slot := range s.slots {
		result.MadeUp = result.MadeUp || len(slot.outputs) > 0
		if slot.record == nil {
			continue
		}
		secrets = append(secrets, slot.record.secrets()...)
		if slot.rotated || slot.renewed {
			replaced = append(replaced, *slot.record)
		}
	}
	result.Secrets = tidySecrets(secrets)
	result.Rotated = entries(replaced)
	for i := range result.Held.records {
		result.Held.records[i].progress = progress{}
	}
	if job.Rotate != nil {
		kept := s.keptByChart(job)
		if len(kept)+len(replaced) == 0 {
			return nil, &NoMatchError{Held: result.Held.Entries()}
		}
		if len(replaced) == 0 {
			// A revision that replaces nothing would pass for a rotation.
			for i := range kept {
				kept[i].Severity = plan.SeverityError
			}
		}
		result.Findings = append(result.Findings, kept...)
	}
	alternate, err := s.alternate()
	if alternate != nil {
		if alternate = s.mirrorPins(alternate, shown); !maps.Equal(alternate.files, shown.files) {
			result.Alternate = alternate.files
		}
	}
	return result, err
}

// noteRevision dates the passwords that an upgrade draws. An install begins the count anew.
func (s *assignment) noteRevision(job Job) {
	for _, slot := range s.slots {
		switch r := slot.record; {
		case r == nil:
		case job.Previous == nil:
			r.Since = 0
		case r.progress.drawn && (slot.rotated || !r.progress.missed) && slot.isPassword():
			r.Since = job.Revision
		}
	}
}

// Pair renders two jobs with the same generated values, volatile ones included, so that their files
// differ only where their inputs make them. The files are for comparing and must never be applied.
func Pair(a, b Job) (first, second map[string]string, err error) {
	src := newTrialSource(a.Now)
	held := a.Held
	var files [2]map[string]string
	for i, job := range []Job{a, b} {
		job.Live = nil
		s := newSession(job, src)
		flow, err := s.probe(job.Chart, a.Held.orders)
		if err != nil {
			return nil, nil, err
		}
		st, err := s.assign(flow, terms{held: held, frozen: true})
		if err != nil {
			return nil, nil, err
		}
		files[i] = st.output.files
		held = st.table()
	}
	return files[0], files[1], nil
}

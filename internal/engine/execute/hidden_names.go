package execute

import "github.com/skeg-dev/skeg/internal/redact"

// hidingNames returns a listener that passes events on without what a secret put into the names of objects.
func hidingNames(secrets *redact.Redactor, progress func(Event)) func(Event) {
	return func(event Event) {
		event.Object.Name = secrets.Name(event.Object.Name)
		event.Verb = secrets.Name(event.Verb)
		event.Saved = secrets.Name(event.Saved)
		event.Problem = secrets.Name(event.Problem)
		progress(event)
	}
}

// hideNames comes before a failure is recorded or a wait is reported.
func (f *Failure) hideNames(secrets *redact.Redactor) {
	f.Message = secrets.Name(f.Message)
	for i, verdict := range f.Culprits {
		f.Culprits[i] = verdict.HidingNames(secrets)
	}
}

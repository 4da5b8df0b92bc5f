package release

import (
	"context"
	"log/slog"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// observer turns the progress of one call into events and log records.
type observer struct {
	emit func(event Event, level slog.Level, message string, attributes ...slog.Attr)
}

func (c *Client) newObserver(ctx context.Context) observer {
	var oneAtATime sync.Mutex
	return observer{emit: func(event Event, level slog.Level, message string, attributes ...slog.Attr) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		c.options.Logger.LogAttrs(ctx, level, message, append([]slog.Attr{slog.String("release", event.Release().String())}, attributes...)...)
		if c.options.OnEvent != nil {
			c.options.OnEvent(event)
		}
	}}
}

func subjectOf(planned *engine.Plan) subject {
	return subject{types.NamespacedName{Namespace: planned.Namespace, Name: planned.Name}}
}

func (o observer) Replanned(planned *engine.Plan) {
	o.emit(Replanned{subjectOf(planned), detached(planned.Release)}, slog.LevelInfo, "planned again")
}

// RollingBack has no event of its own, since Started follows with the same plan.
func (observer) RollingBack(*engine.Plan) {}

func (o observer) Started(planned *engine.Plan) {
	o.emit(Started{subjectOf(planned), detached(planned.Release)}, slog.LevelInfo, string(planned.Action)+" started",
		slog.String("chart", planned.Chart), slog.String("version", planned.Version))
}

func (o observer) Object(planned *engine.Plan, event execute.Event) {
	crd := slog.String("crd", event.Object.Name)
	switch saved := (BackedUp{subjectOf(planned), event.Object.Name, event.Backup, event.Problem}); {
	case event.Backup != "":
		o.emit(saved, slog.LevelInfo, "backed up", crd, slog.String("file", event.Backup))
	case event.Problem != "":
		o.emit(saved, slog.LevelWarn, "not backed up", crd, slog.String("problem", event.Problem))
	default:
		o.emit(ObjectChanged{subjectOf(planned), Object(event.Object), Verb(event.Verb), event.Hook.String()},
			slog.LevelDebug, event.Verb, slog.String("object", event.Object.String()))
	}
}

func (o observer) Waiting(planned *engine.Plan, waiting execute.Waiting) {
	o.emit(Waiting{subjectOf(planned), waiting.Message, waiting.Deadline}, slog.LevelDebug, "waiting", slog.String("for", waiting.Message))
}

func (o observer) Finished(planned *engine.Plan, err error) error {
	event := Finished{subject: subjectOf(planned), Plan: detached(planned.Release)}
	if err == nil {
		event.Notes = planned.Notes
		o.emit(event, slog.LevelInfo, string(planned.Action)+" complete", slog.Int("revision", planned.Revision))
		return nil
	}
	named := &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: planned.Namespace, Name: planned.Name}}
	event.Err = aboutRelease(&batch.Error{Release: input.Release{Object: named}, Err: err})
	o.emit(event, slog.LevelError, string(planned.Action)+" did not succeed", slog.String("error", err.Error()))
	return err
}

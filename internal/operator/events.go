package operator

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/phrase"
)

// RecordEvent logs a message about a resource, and records it as an Event.
func RecordEvent(log *slog.Logger, recorder events.EventRecorder, resource runtime.Object, kind, reason, message string) {
	level := slog.LevelInfo
	if kind == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	log.Log(context.Background(), level, message, "reason", reason)
	// The recorder folds Events that differ only in their message, so each gets an action of its own.
	recorder.Eventf(resource, nil, kind, reason, fmt.Sprintf("Reconcile/%08x", crc32.ChecksumIEEE([]byte(message))), "%s",
		phrase.Cut(message, status.EventLimit))
}

//go:build unix

package sandbox

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestTheSandboxOutlivesACrashOfKwok(t *testing.T) {
	testenv.SkipIfShort(t)
	s, err := Start(t.Context(), Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	signal := func(signal syscall.Signal) {
		s.kwok.mu.Lock()
		running := s.kwok.current
		s.kwok.mu.Unlock()
		require.NoError(t, running.Process.Signal(signal))
		<-running.Done()
	}
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()

	// The Go runtime answers this signal as it does a concurrent write to a map.
	signal(syscall.SIGABRT)
	_, err = s.client.CoreV1().Nodes().Create(ctx, newNode(Nodes+1, "v1.0.0"), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, s.await(ctx, "the new node", s.controllersWork))

	signal(syscall.SIGKILL)
	require.ErrorContains(t, s.await(ctx, "nothing", func(context.Context) error { return context.Canceled }), "kwok ended")
}

package isolate

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// exitOutOfMemory is a code with which the Go runtime never exits.
	exitOutOfMemory = 77
	gaugeInterval   = 5 * time.Millisecond
	// A child that holds more than this after a task hands it back at once.
	restingMemory = 48 << 20
)

// gauge ends the process when it takes too much memory. It asks the Go runtime, which needs no rights, is the same
// on every system, and shows a huge allocation before its pages are touched. Resource limits of the kernel fit Go badly:
// that on data misses a single large allocation, and that on address space counts what was given back.
type gauge struct{ allowed atomic.Int64 }

func (g *gauge) allow(memory int64) {
	g.allowed.Store(memory)
	// The collector works harder first, so that garbage alone stops no task.
	debug.SetMemoryLimit(memory / 4 * 3)
	// A stack grows by a copy that nothing can interrupt.
	debug.SetMaxStack(int(min(memory/2, 1<<30)))
}

// watch checks the memory until stop is called.
func (g *gauge) watch(memory int64) (stop func()) {
	g.allow(memory)
	ticker := time.NewTicker(gaugeInterval)
	done := make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				if memoryInUse() > g.allowed.Load() {
					os.Exit(exitOutOfMemory)
				}
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func (g *gauge) rest() {
	if memoryInUse() > min(restingMemory, g.allowed.Load()/4*3) {
		debug.FreeOSMemory()
	}
}

func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

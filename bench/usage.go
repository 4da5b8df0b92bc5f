package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// /proc counts CPU in hundredths of a second on every Linux that Go supports.
const tick = 10 * time.Millisecond

// children lists the live children of a process.
func children(pid int) []int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	var pids []int
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(word); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// cpuTimes returns what a process has used itself, and what those of its children have that it has waited for.
func cpuTimes(pid int) (own, ended time.Duration) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndex(string(text), ")")+1:]))
	const utime = 11
	if len(fields) < utime+4 {
		return 0, 0
	}
	at := func(i int) time.Duration {
		ticks, _ := strconv.Atoi(fields[utime+i])
		return time.Duration(ticks) * tick
	}
	return at(0) + at(1), at(2) + at(3)
}

// cpuOf adds up processes and all their descendants, living or not.
func cpuOf(pids []int) (used time.Duration) {
	for _, pid := range pids {
		own, ended := cpuTimes(pid)
		used += own + ended + cpuOf(children(pid))
	}
	return used
}

// memoryOf adds up the proportional set sizes of processes and their descendants, so shared code counts once.
func memoryOf(pids []int) (bytes int64) {
	for _, pid := range pids {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if _, rest, found := strings.Cut(string(text), "\nPss:"); found {
			kibibytes, _ := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
			bytes += kibibytes << 10
		}
		bytes += memoryOf(children(pid))
	}
	return bytes
}

// followPeak samples memory until the returned function is called for the peak.
func followPeak(ctx context.Context, pids func() []int) func() int64 {
	ctx, stop := context.WithCancel(ctx)
	result := make(chan int64, 1)
	go func() {
		var peak int64
		for ctx.Err() == nil {
			peak = max(peak, memoryOf(pids()))
			pause(ctx, 500*time.Millisecond)
		}
		result <- peak
	}()
	return func() int64 {
		stop()
		return <-result
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

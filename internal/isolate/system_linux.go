package isolate

import (
	"os"
	"strconv"
	"strings"
)

// ownProgram names the running program itself, whatever has become of its file.
func ownProgram() func() (string, error) {
	return func() (string, error) { return "/proc/self/exe", nil }
}

// volunteerForOOMKill makes a system that is short of memory choose a child over its parent. It needs no rights.
func volunteerForOOMKill() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) }

// containerMemory returns the limit that cgroups v2 or v1 show inside a container, or 0.
func containerMemory() int64 {
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if size, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			return size
		}
	}
	return 0
}

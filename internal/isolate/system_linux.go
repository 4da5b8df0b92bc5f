package isolate

import "os"

// ownProgram names the running program itself, whatever has become of its file.
func ownProgram() func() (string, error) {
	return func() (string, error) { return "/proc/self/exe", nil }
}

// volunteerForOOMKill makes a system that is short of memory choose a child over its parent. It needs no rights.
func volunteerForOOMKill() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) }

//go:build !linux

package sandbox

import "os/exec"

// tieToParent leaves the child in the parent's process group, where Ctrl-C reaches it.
// Only Linux can signal a child when its parent is killed.
func tieToParent(*exec.Cmd) {}

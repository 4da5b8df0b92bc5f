//go:build !linux

package isolate

import (
	"errors"
	"os"
)

// ownProgram names the program's file, and refuses one that has been replaced: another version would render otherwise.
func ownProgram() func() (string, error) {
	path, err := os.Executable()
	var first os.FileInfo
	if err == nil {
		first, err = os.Stat(path)
	}
	return func() (string, error) {
		if err != nil {
			return "", err
		}
		if now, err := os.Stat(path); err != nil || now.Size() != first.Size() || !now.ModTime().Equal(first.ModTime()) {
			return "", errors.New(path + " has changed since skeg started; start it again")
		}
		return path, nil
	}
}

func volunteerForOOMKill() {}

func containerMemory() int64 { return 0 }

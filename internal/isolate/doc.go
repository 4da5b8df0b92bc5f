// Package isolate runs functions that cannot be cancelled, such as a chart's templates, in child processes
// that can be killed. A child is this same program, whose main must call [Serve] first.
//
// It guards time and memory. It is no sandbox: the functions are trusted, and only their input is not.
package isolate

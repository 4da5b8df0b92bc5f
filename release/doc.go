// Package release plans and applies Helm releases from a Go program, with the engine that the skeg
// operator and command line use. It needs no operator and no CRD, and what it installs is an ordinary Helm release.
//
// Work has two steps. A plan is a value to show or check, and making it writes nothing. Applying carries it out.
//
//	One release              A bundle
//	Client.Plan              Client.PlanBundle
//	Client.Apply             Client.ApplyBundle
//	Client.Rollback          Client.RollbackBundle
//	Client.Delete            Client.DeleteBundle
//	Client.Status            Client.BundleStatus
//
// # Errors
//
// An error about a release is an [*Error], and those of several releases are joined. [errors.Is] finds the Err variables
// of this package in them, and the context's error after a cancellation. No error, event or plan holds a secret value.
//
// # Cancellation
//
// When its context ends, a call stops writing, gives up the release's lock and returns. The revision shows as failed,
// so that helm can upgrade. Unless it does, the next plan is to finish the operation.
// Helm's template engine cannot be stopped, so a template that is running goes on in the background until it ends.
//
// # Logging
//
// The package logs to [Options.Logger] and changes no global. Helm's libraries write a few warnings about charts
// to the standard loggers. They are handed the release's values in a form that they cannot print.
package release

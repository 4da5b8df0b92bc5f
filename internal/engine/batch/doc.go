// Package batch plans and applies several releases in the order of their dependencies, for the CLI and the library.
// It reaches the cluster only through the engine.
//
// The releases of a bundle also stand or fall together: a downgrade is refused, an upgrade begins with a backup
// of all their CRDs, and a failure under failurePolicy Rollback undoes every upgrade of the run.
package batch

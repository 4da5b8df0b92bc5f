// Package source fetches charts from chart repositories, OCI registries, git and local paths,
// with their dependencies.
//
// It may touch the network and the cache folder, local charts when a request has a BaseDir, and
// the user's credentials when Options allow it. It never talks to a cluster.
package source

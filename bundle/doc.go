// Package bundle ships a set of Helm releases as one value: inside a Go binary, or as a JSON file.
//
// A [Bundle] holds HelmReleases with their charts, named profiles of values, and the names of the secrets that it needs.
// [Load] reads one from an [io/fs.FS], [Build] from a folder whose charts must be fetched, [Parse] from its file,
// and [New] makes one in Go. [Bundle.Select] then stacks profiles and adds values and secrets.
// The [Set] that it returns goes to a [github.com/skeg-dev/skeg/release.Client].
//
//	//go:embed all:platform
//	var files embed.FS
//
//	platform, err := bundle.Load(files, "platform")
//	set, err := platform.Select(bundle.Selection{Profiles: []string{"aws"}})
//
// The package talks to no cluster. Only Build uses the network or writes to the disk.
package bundle

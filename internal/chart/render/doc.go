// Package render runs Helm's template engine on a chart, with generated values held.
// It touches no file and no network: a cluster is reached only through the [Lookup] that it is given.
package render

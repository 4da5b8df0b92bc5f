// Package values reads the layers of a release's values, merges them as `helm -f` does, and says
// which layer set each key. It reads Secrets and ConfigMaps through a [Reader], and local files
// and age keys only when the [Request] allows it. It never uses the network.
//
// No error or finding quotes a value from a Secret or an encrypted layer.
package values

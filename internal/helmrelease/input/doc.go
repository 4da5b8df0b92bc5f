// Package input reads HelmReleases, and the Secrets and ConfigMaps beside them, from the files and
// kustomize folders that a user names. It talks to no cluster. Only a kustomization that names a
// remote base makes it use the network.
package input

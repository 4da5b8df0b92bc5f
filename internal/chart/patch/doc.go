// Package patch applies kustomize patches, image overrides and common metadata to a chart's
// rendered templates. It touches no file and no network.
//
// It uses kustomize's filters on one object at a time. A whole kustomize build would reorder and
// reformat every document, and refuse much that Helm accepts.
package patch

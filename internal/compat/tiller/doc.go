// Package tiller is a client of Helm 2's server, and decodes its records. It reads Tiller's Service and the TLS files,
// and talks gRPC to Tiller. Of Helm 2 it links only the protocol's types.
package tiller

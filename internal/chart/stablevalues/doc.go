// Package stablevalues holds the passwords, certificates and times that charts make up, so that they
// stay the same from one render to the next. It touches no file, no network and no cluster.
//
// A template function does not know where its result goes, so [Resolve] finds out by experiment:
//
//  1. Survey: render twice with different values, and see in which fields each call lands.
//  2. Match: give each call the value that the [Table] holds for those fields, or else the one that
//     stands there in the cluster.
//  3. Settle: render with those values, and draw the ones that are missing.
//  4. Pin: where a value cannot be read back, keep the text that was made from it.
//  5. Review: compare the result with what stands. A password that does not stay is a [Loss].
package stablevalues

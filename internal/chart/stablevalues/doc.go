// Package stablevalues holds the passwords, certificates and times that charts generate, so that they
// stay the same from one render to the next. It touches no file, no network and no cluster.
//
// A template function does not know where its result goes, so [Resolve] finds out by experiment. A value is
// remembered by the fields that it ends up in, and not by the call that made it, so it survives changes to the chart.
//
// # An example
//
// Version 1 of a chart has this Secret:
//
//	stringData:
//	  password: {{ randAlphaNum 16 }}
//
// The install draws a password, and returns a [Table] that says "Secret/apps/db, key password: this value". The caller
// stores the table. Version 2 adds a call before the first, and uses the password twice:
//
//	stringData:
//	  cookie: {{ randAlphaNum 16 }}
//	  {{- $password := randAlphaNum 16 }}
//	  password: {{ $password }}
//	  url: postgres://app:{{ $password }}@db
//
// Replaying the calls in order would give the old password to the cookie. The upgrade does this instead:
//
//  1. Probe (dataflow.go). Render twice, with a different result for every call, and compare. The first call's result
//     shows in cookie, and the second's in password and url. Those are each call's output fields.
//  2. Match (match.go). The table has a value for password, so that belongs to the second call. Without a table, as
//     after an install by helm, the value is read from the deployed Secret (recover.go).
//  3. Assign (assign.go). Render again. The second call returns the held password, which so reaches url too.
//     The first has no match, and draws a new value that the table gains.
//  4. Pin (pin.go). Nothing to do here. Had helm deployed only a hash of the password, the password could not be
//     read back, and the deployed hash would be kept in place of the one that the chart computes.
//  5. Review (loss.go). Compare the result with what is deployed. A password that would change is a [Loss].
//
// # Words
//
//   - A pass is one run of the chart's templates, and a call is one use of a generator such as randAlphaNum in it.
//   - A unit is one value to hold: one call, or many where a chart draws a character at a time.
//   - An output field depends on a unit. It has an occurrence if it shows the value itself, perhaps in base64.
//   - A record is a value in the table, and a slot is a unit with the record that it was given.
//   - Deployed is the stored manifest of the release, or the live objects where it has none.
package stablevalues

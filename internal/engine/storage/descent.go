package storage

// Descends reports whether a record with these labels is skeg's, or was made on top of one of skeg's.
// helm copies labels from revision to revision, so this still shows once it has pruned skeg's own record.
func Descends(labels map[string]string) bool { return labels[attemptLabel] != "" }

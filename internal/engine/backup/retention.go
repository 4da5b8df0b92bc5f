package backup

import (
	"context"
	"slices"
	"time"
)

const (
	keptChanges = 5
	// After a longer pause, the same change is no retry: the objects have lived on since.
	longestRetryPause = 24 * time.Hour
)

// prune deletes a series' unfinished backups, and those that retention does not keep.
// It returns the complete ones that it found.
func (s Secrets) prune(ctx context.Context, series string) ([]index, error) {
	complete, secrets, err := s.survey(ctx, seriesLabel+"="+series)
	if err != nil {
		return nil, err
	}
	kept := retained(complete)
	for name, parts := range secrets {
		if !slices.Contains(kept, name) {
			if err := s.remove(ctx, parts); err != nil {
				return nil, err
			}
		}
	}
	return complete, nil
}

// firstTry returns when the tries began that a new backup belongs to.
func firstTry(next index, earlier []index) time.Time {
	for _, backup := range earlier {
		if backup.Attempt == next.Attempt && next.Created.Sub(backup.Created) < longestRetryPause {
			return backup.Since
		}
	}
	return next.Created
}

// retained names the backups to keep: for each of the latest changes, that of the first try, which saw the objects
// before any try could harm them, and that of the last. A backup without objects displaces only another such.
func retained(backups []index) []string {
	slices.SortFunc(backups, func(a, b index) int { return b.Created.Compare(a.Created) })
	var kept []string
	var hasEmpty bool
	// earliest has each kept change's earliest backup so far.
	var earliest []index
	for _, backup := range backups {
		change := slices.IndexFunc(earliest, func(later index) bool { return later.Since.Equal(backup.Since) && later.Attempt == backup.Attempt })
		switch {
		case backup.Problem != "":
			// It may be a newer skeg's.
			kept = append(kept, backup.Name)
		case backup.Objects == 0:
			if !hasEmpty {
				kept = append(kept, backup.Name)
				hasEmpty = true
			}
		case change >= 0:
			earliest[change] = backup
		case len(earliest) < keptChanges:
			kept = append(kept, backup.Name)
			earliest = append(earliest, backup)
		}
	}
	for _, backup := range earliest {
		kept = append(kept, backup.Name)
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

package backup

import (
	"context"
	"slices"
)

const keptChanges = 5

// prune deletes a series' unfinished backups, and those that retention does not keep.
func (s Secrets) prune(ctx context.Context, series string) error {
	complete, secrets, err := s.survey(ctx, seriesLabel+"="+series)
	if err != nil {
		return err
	}
	kept := retained(complete)
	for name, parts := range secrets {
		if !slices.Contains(kept, name) {
			if err := s.remove(ctx, parts); err != nil {
				return err
			}
		}
	}
	return nil
}

// retained names the backups to keep: for each of the latest changes, that of the first try, which saw the objects
// before any try could harm them, and that of the last. A backup without objects displaces only another such.
func retained(backups []index) []string {
	slices.SortFunc(backups, func(a, b index) int { return b.Created.Compare(a.Created) })
	var kept []string
	var hasEmpty bool
	first := map[string]string{}
	for _, backup := range backups {
		_, seen := first[backup.Attempt]
		switch {
		case backup.Problem != "":
			// It may be a newer skeg's.
			kept = append(kept, backup.Name)
		case backup.Objects == 0:
			if !hasEmpty {
				kept, hasEmpty = append(kept, backup.Name), true
			}
		case seen:
			first[backup.Attempt] = backup.Name
		case len(first) < keptChanges:
			kept, first[backup.Attempt] = append(kept, backup.Name), backup.Name
		}
	}
	for _, name := range first {
		kept = append(kept, name)
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

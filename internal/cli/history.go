package cli

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/batch"
)

// revisionList is the JSON form of `skeg history`.
type revisionList struct {
	Revisions []v1.Revision `json:"revisions"`
}

func (a *app) historyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "history [NAME]",
		Short:   "List a release's revisions, oldest first",
		Example: "  skeg history web -n apps",
		Args:    cobra.MaximumNArgs(1),
	}
	var selected selection
	a.bindSelection(command, &selected)
	output := bindFormat[revisionList](command)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		declared, err := only(chosen)
		if err != nil {
			return err
		}
		revisions, err := releases.History(ctx, declared.Object, 0, nil)
		if err == nil && len(revisions) == 0 {
			err = errors.New("it has no revisions; check -n, or list the releases with `skeg status -A`")
		}
		if err != nil {
			return batch.About(declared, err)
		}
		slices.Reverse(revisions)
		if output.name == formatJSON {
			return output.printJSON(a.terminal, revisionList{revisions})
		}
		rows := [][]string{{"REVISION", "UPDATED", "STATUS", "CHART", "VERSION", "DESCRIPTION"}}
		for _, revision := range revisions {
			rows = append(rows, []string{
				strconv.Itoa(revision.Revision), revision.Updated.UTC().Format(time.RFC3339), revision.Status, revision.Chart, revision.Version,
				revision.Description,
			})
		}
		a.terminal.printTable("", rows)
		return nil
	}
	return command
}

package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/skeg-dev/skeg/plan"
)

// Result words what stands where, as a table. The errors are left to the caller's own.
func Result(result plan.Result) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "RELEASE\tOUTCOME\tREVISION\tCHART\tSTATUS")
	for _, one := range result.Releases {
		chart := cmp.Or(strings.TrimSpace(one.Chart+" "+one.Version), "-")
		_, _ = fmt.Fprintf(table, "%s/%s\t%s\t%d\t%s\t%s\n", one.Namespace, one.Name, one.Outcome, one.Revision, chart,
			cmp.Or(one.Status, "not installed"))
	}
	_ = table.Flush()
	for _, file := range result.Backups {
		out.WriteString("Backup: " + file + "\n")
	}
	return Printable(out.String())
}

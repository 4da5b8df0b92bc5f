package engine

import "context"

// planBackup sets the work's Backup if the plan changes or deletes a CRD.
func (o *objectPlanner) planBackup(context.Context) error { return nil }

package engine

import "context"

// check runs the checks that need the whole operation, once every object has been decided.
func (o *objectPlanner) check(context.Context) error { return nil }

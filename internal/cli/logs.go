package cli

import "github.com/skeg-dev/skeg/internal/health"

func (a *app) sayLogs([]health.Verdict) {}

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// One default interval, so that every release has its periodic pass.
const restWindow = 3 * time.Minute

// restResult is what skeg does with settled releases.
type restResult struct {
	// core is the share of one core that it used.
	core                  float64
	writes, restartWrites int
	// restart is the time until it had looked at every release, and changeBegan until its first write for a change.
	restart, changeBegan time.Duration
}

func (c *controller) measureRest(ctx context.Context) (*restResult, error) {
	cpu := c.toolCPU()
	began := time.Now()
	pause(ctx, restWindow)
	r := &restResult{core: (c.toolCPU() - cpu).Seconds() / time.Since(began).Seconds()}
	writes, err := c.box.Audit(sandbox.Query{User: toolUser, Since: began, Writes: true})
	if r.writes = len(writes); err != nil {
		return nil, err
	}

	c.stop()
	began = time.Now()
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	looked := func(count int) error {
		return c.awaitRequests(ctx, sandbox.Query{Verb: "get", Resource: "secrets", Since: began}, func(found []sandbox.Request) bool {
			states := map[string]bool{}
			for _, request := range found {
				if strings.HasPrefix(request.Name, "skeg.state.") {
					states[request.Name] = true
				}
			}
			return len(states) >= count
		})
	}
	last := c.scenario.releases - 1
	values, err := c.valuesOf(3)
	if err = errors.Join(err, looked(c.scenario.releases/10)); err != nil {
		return nil, err
	}
	changed := time.Now()
	if err := errors.Join(applyYAML(ctx, c.admin, c.declare(last, values)), looked(c.scenario.releases)); err != nil {
		return nil, err
	}
	r.restart = time.Since(began)
	concernsChange := func(request sandbox.Request) bool {
		// A create does not always show its object's name.
		return strings.Contains(request.Name, nameOf(last)) || (request.Name == "" && request.Namespace == namespaceOf(last))
	}
	err = c.awaitRequests(ctx, sandbox.Query{Since: began, Writes: true}, func(found []sandbox.Request) bool {
		at := slices.IndexFunc(found, concernsChange)
		if at >= 0 {
			r.changeBegan = found[at].Time.Sub(changed)
			r.restartWrites = len(slices.DeleteFunc(found, concernsChange))
		}
		return at >= 0
	})
	return r, err
}

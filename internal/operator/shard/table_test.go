package shard

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

func resource(number int) types.NamespacedName {
	return types.NamespacedName{Namespace: "apps", Name: "web-" + strconv.Itoa(number)}
}

// Two versions of skeg run side by side during an upgrade, and must agree.
func TestAResourceKeepsItsShard(t *testing.T) {
	t.Parallel()
	table := NewTable(Limit, func() {})
	for number, want := range []int{174, 123, 71, 20, 225} {
		assert.Equal(t, want, table.indexOf(resource(number)))
	}
}

func TestSimilarNamesSpreadOverTheShards(t *testing.T) {
	t.Parallel()
	const each = 500
	for _, count := range []int{2, 3, 8, 16} {
		table := NewTable(count, func() {})
		sizes := make([]int, count)
		for number := range count * each {
			sizes[table.indexOf(resource(number))]++
		}
		for _, size := range sizes {
			assert.InDelta(t, each, size, each/4, "%d shards", count)
		}
	}
}

func TestATermEnds(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why      string
		end      func(*Table)
		mayWrite bool
	}{
		{"the Lease was not renewed", func(*Table) { time.Sleep(writeLife) }, false},
		{"a hand-over lets running work finish its writes", func(table *Table) { table.retire(0) }, true},
		{"the Lease is lost", func(table *Table) { table.end(0) }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var changes atomic.Int32
			table := NewTable(1, func() { changes.Add(1) })
			require.False(t, table.Owns(resource(0)))
			require.True(t, table.extend(0, time.Now().Add(writeLife)))
			held := table.terms[0]
			ctx, done, ok := table.Hold(t.Context(), resource(0))
			require.True(t, ok)
			defer done()

			test.end(table)
			synctest.Wait()
			assert.Error(t, ctx.Err(), test.why)
			assert.Equal(t, test.mayWrite, table.check(held) == nil, test.why)
			assert.Zero(t, table.Owned(), test.why)
			assert.EqualValues(t, 2, changes.Load(), test.why)
			_, _, ok = table.Hold(t.Context(), resource(0))
			assert.False(t, ok, test.why)
		})
	}
}

func TestOnlyATimelyRenewalKeepsTheTerm(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(1, func() {})
		renewAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			synctest.Wait()
			return table.extend(0, time.Now().Add(writeLife))
		}
		renewAfter(0)
		first := table.terms[0]
		for range 3 {
			assert.False(t, renewAfter(writeLife-time.Millisecond))
			assert.True(t, table.Owns(resource(0)))
			assert.Equal(t, 1, table.Term(resource(0)))
		}
		assert.True(t, renewAfter(writeLife))
		assert.Equal(t, 2, table.Term(resource(0)))
		assert.ErrorIs(t, table.check(first), errNotHeld, "work of the old term stays fenced off")
	})
}

func TestARetiredShardDrainsUntilItsWorkIsDone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(1, func() {})
		table.extend(0, time.Now().Add(writeLife))
		_, done, _ := table.Hold(t.Context(), resource(0))
		table.retire(0)
		working, draining := table.state(0)
		assert.False(t, working)
		assert.True(t, draining)
		done()
		_, draining = table.state(0)
		assert.False(t, draining)
	})
}

package shard

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func newLease(name, holder, version string, labels map[string]string) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, Labels: labels},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}
}

func TestWhenALeaseIsLive(t *testing.T) {
	t.Parallel()
	listed := func(holder, version string) []coordinationv1.Lease {
		return []coordinationv1.Lease{newLease("shard", holder, version, map[string]string{countLabel: "2"})}
	}
	type list struct {
		after  time.Duration
		leases []coordinationv1.Lease
	}
	for _, test := range []struct {
		why   string
		later []list
		live  bool
	}{
		{"its age is unknown at first", nil, true},
		{"its life has not run out", []list{{leaseLife - time.Millisecond, listed("a", "1")}}, true},
		{"it was not renewed for its life", []list{{leaseLife, listed("a", "1")}}, false},
		{"it was renewed", []list{{leaseLife, listed("a", "2")}}, true},
		{"it was given up", []list{{0, listed("", "2")}}, false},
		{"its holder may not know of the deletion", []list{{leaseLife, nil}, {listEvery, nil}}, true},
		{"its holder has had time to see the deletion", []list{{0, nil}, {2 * listEvery, nil}}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			election := NewElection(NewTable(2, nil), nil, "", nil)
			seen := election.observe(listed("a", "1"))
			for _, next := range test.later {
				time.Sleep(next.after)
				seen = election.observe(next.leases)
			}
			assert.Equal(t, test.live, seen.live["shard"], test.why)
		})
	}
}

func TestViewTellsReplicasAndShardCountsApart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		election := NewElection(NewTable(2, nil), nil, "", nil)
		replica := func(count string) map[string]string {
			return map[string]string{countLabel: count, replicaLabel: "true"}
		}
		leases := []coordinationv1.Lease{
			newLease(election.replicaName(), election.holder, "1", replica("2")),
			newLease("peer", "b", "1", replica("2")),
			newLease("peer-of-three", "c", "1", replica("3")),
			newLease("shard-of-three", "c", "1", map[string]string{countLabel: "3"}),
		}
		seen := election.observe(leases)
		assert.Equal(t, []*coordinationv1.Lease{&leases[0], &leases[1]}, seen.replicas)
		assert.Equal(t, "3", seen.otherCount)
		assert.Empty(t, seen.shards)

		time.Sleep(leaseLife)
		seen = election.observe(leases)
		assert.Same(t, &leases[0], seen.own)
		assert.Equal(t, []*coordinationv1.Lease{&leases[1], &leases[2]}, seen.departed)
		assert.Empty(t, seen.otherCount)
	})
}

func TestShareOfEachReplica(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why         string
		count       int
		oldestFirst []int
	}{
		{"all compete for a leader's Lease", 1, []int{1, 1, 1}},
		{"a lone replica takes all", 4, []int{4}},
		{"an even split", 6, []int{2, 2, 2}},
		{"the oldest take the remainder", 8, []int{3, 3, 2}},
		{"the newest stands by", 2, []int{1, 1, 0}},
	} {
		var seen view
		for rank := range slices.Backward(test.oldestFirst) {
			lease := newLease(strconv.Itoa(9-rank), strconv.Itoa(rank), "1", nil)
			lease.CreationTimestamp = metav1.Unix(int64(rank), 0)
			seen.replicas = append(seen.replicas, &lease)
		}
		for rank, want := range test.oldestFirst {
			assert.Equal(t, want, seen.share(strconv.Itoa(rank), test.count), test.why)
		}
	}
	assert.Zero(t, view{}.share("unlisted", 2))
}

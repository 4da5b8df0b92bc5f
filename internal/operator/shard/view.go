package shard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	scopeLabel = "skeg.dev/serves"
	countLabel = "skeg.dev/shards"
	// replicaLabel marks a Lease that only says that a replica is alive.
	replicaLabel = "skeg.dev/replica"
)

// observation is when a version of a Lease was first seen. Only this replica's clock counts, so clocks need not agree.
type observation struct {
	version string
	since   time.Time
}

// view is the Leases at one moment.
type view struct {
	shards map[string]*coordinationv1.Lease
	live   map[string]bool
	// replicas are the live ones with this number of shards, and own is this replica's among them.
	replicas, departed []*coordinationv1.Lease
	own                *coordinationv1.Lease
	// otherCount is set while a replica with another number of shards holds one, since the two overlap.
	otherCount string
}

func (e *Election) prefix() string { return strings.TrimSuffix("skeg-"+e.scope, "-") }

func (e *Election) shardName(index int) string {
	if e.table.count == 1 {
		return e.prefix() + "-leader"
	}
	return fmt.Sprintf("%s-shard-%d-of-%d", e.prefix(), index+1, e.table.count)
}

func (e *Election) replicaName() string { return e.prefix() + "-replica-" + e.suffix }

func (e *Election) labels(name string) map[string]string {
	labels := map[string]string{scopeLabel: e.scope, countLabel: strconv.Itoa(e.table.count)}
	if name == e.replicaName() {
		labels[replicaLabel] = "true"
	}
	return labels
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func (e *Election) list(ctx context.Context) (view, error) {
	list, err := e.leases.List(ctx, metav1.ListOptions{LabelSelector: scopeLabel + "=" + e.scope})
	if err != nil {
		return view{}, fmt.Errorf("list the Leases: %w", err)
	}
	return e.observe(list.Items), nil
}

// observe sorts the listed Leases into a view. A Lease is live while it has a holder and has changed within leaseLife.
func (e *Election) observe(leases []coordinationv1.Lease) view {
	v := view{shards: map[string]*coordinationv1.Lease{}, live: map[string]bool{}}
	seen := make(map[string]observation, len(leases))
	for i := range leases {
		lease := &leases[i]
		if seen[lease.Name] = e.seen[lease.Name]; seen[lease.Name].version != lease.ResourceVersion {
			seen[lease.Name] = observation{lease.ResourceVersion, time.Now()}
		}
		live := holderOf(lease) != "" && time.Since(seen[lease.Name].since) < leaseLife
		count := lease.Labels[countLabel]
		isReplica := lease.Labels[replicaLabel] != ""
		switch {
		case lease.Name == e.replicaName():
			v.own = lease
			v.replicas = append(v.replicas, lease)
		case isReplica && !live:
			v.departed = append(v.departed, lease)
		case count != strconv.Itoa(e.table.count):
			if live && !isReplica {
				v.otherCount = count
			}
		case isReplica:
			v.replicas = append(v.replicas, lease)
		default:
			v.shards[lease.Name] = lease
			v.live[lease.Name] = live
		}
	}
	// A deleted Lease counts as live for two more lists, since its holder may not have noticed yet.
	for name, last := range e.seen {
		if _, listed := seen[name]; !listed && last.version != "" {
			last = observation{since: time.Now()}
		}
		if _, listed := seen[name]; !listed && time.Since(last.since) < 2*listEvery {
			seen[name] = last
			v.live[name] = true
		}
	}
	e.seen = seen
	return v
}

// share is how many shards a replica should hold. The oldest replicas get the remainder, so that a new one moves few shards.
func (v view) share(holder string, count int) int {
	if count == 1 {
		return 1
	}
	slices.SortFunc(v.replicas, func(a, b *coordinationv1.Lease) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	rank := slices.IndexFunc(v.replicas, func(lease *coordinationv1.Lease) bool { return holderOf(lease) == holder })
	if rank < 0 {
		return 0
	}
	return (count + len(v.replicas) - 1 - rank) / len(v.replicas)
}

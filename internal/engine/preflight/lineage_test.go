package preflight

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// collect is the garbage collector: it deletes what has lost all of its owners, until nothing more goes.
func collect(objects []*dependent, deleted sets.Set[manifest.ID]) sets.Set[manifest.ID] {
	gone := deleted.Clone()
	for before := -1; before != gone.Len(); {
		before = gone.Len()
		for _, object := range objects {
			if len(object.owners) > 0 && !slices.ContainsFunc(object.owners, func(owner *dependent) bool { return !gone.Has(owner.id) }) {
				gone.Insert(object.id)
			}
		}
	}
	return gone
}

func TestFatesAgreeWithTheGarbageCollector(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		objects, deleted := make([]*dependent, 1+random.IntN(9)), sets.New[manifest.ID]()
		for i := range objects {
			objects[i] = &dependent{id: manifest.ID{Kind: "Thing", Name: strconv.Itoa(i)}, head: &unstructured.Unstructured{}}
		}
		for _, object := range objects {
			for range random.IntN(3) {
				object.owners = append(object.owners, objects[random.IntN(len(objects))])
			}
			if random.IntN(4) == 0 {
				deleted.Insert(object.id)
			}
		}
		fates, gone := newFates(deleted.Has), collect(objects, deleted)
		for _, object := range objects {
			causes := sets.New(fates.of(object).causes...)
			require.Equal(t, gone.Has(object.id), causes.Len() > 0, "seed %d, %s", seed, object.id)
			require.True(t, deleted.IsSuperset(causes), "seed %d", seed)
			require.Equal(t, gone.Has(object.id), collect(objects, causes).Has(object.id), "seed %d: the causes suffice", seed)
		}
	}
}

func TestAnUnreadOwnerLeavesAFateUnknown(t *testing.T) {
	t.Parallel()
	head := &unstructured.Unstructured{}
	unread, staying := &dependent{id: manifest.ID{Name: "unread"}}, &dependent{id: manifest.ID{Name: "staying"}, head: head}
	fates := newFates(func(manifest.ID) bool { return false })
	assert.True(t, fates.of(&dependent{head: head, owners: []*dependent{unread}}).unknown)
	assert.False(t, fates.of(&dependent{head: head, owners: []*dependent{unread, staying}}).unknown)
}

package manifest

import (
	"cmp"
	"fmt"
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Contents are the parsed objects and hooks of one revision. They are shared, so nobody changes them.
type Contents struct {
	// Objects carry the release's ownership marks, and are in the order of installation.
	Objects []Object
	Hooks   []Hook
	byID    map[ID]Object
}

// Hook is one object of a hook. A hook whose document is a List has several.
type Hook struct {
	Object
	Spec *helm.Hook
	// Position is the place of Spec among the record's hooks.
	Position int
}

// Contents parses a revision's text.
func (p *Parser) Contents(release Release, text Text) (*Contents, error) {
	objects, err := p.Parse("the release's manifest", text.Manifest)
	if err != nil {
		return nil, err
	}
	contents := &Contents{Objects: objects, byID: make(map[ID]Object, len(objects))}
	for position, spec := range text.Hooks {
		parsed, err := p.Parse(spec.Path, spec.Manifest)
		if err != nil {
			return nil, err
		}
		for _, object := range parsed {
			contents.Hooks = append(contents.Hooks, Hook{Object: object, Spec: spec, Position: position})
		}
	}
	// A CRD among the hooks can define an ordinary object's kind, and the other way round.
	p.place(contents.All())
	for _, object := range objects {
		if object.GetName() == "" {
			return nil, fmt.Errorf("%s: a %s has only generateName, so no upgrade or uninstall could find it again; give it a name or make it a hook",
				object.Source, object.GetKind())
		}
		release.Mark(object.Unstructured)
		contents.byID[object.ID()] = object
	}
	return contents, nil
}

// Find returns the ordinary object with the given identity. Nil contents have none.
func (c *Contents) Find(id ID) (Object, bool) {
	if c == nil {
		return Object{}, false
	}
	object, ok := c.byID[id]
	return object, ok
}

// FindPlanned is like Find for the identity that a plan gave an object. It also finds a cluster-wide one
// that was given the release's namespace, because its kind was not yet served when the contents were parsed.
func (c *Contents) FindPlanned(id ID) (Object, bool) {
	if object, ok := c.Find(id); ok || id.Namespace != "" {
		return object, ok
	}
	for _, object := range c.Objects {
		if own := object.ID(); own.GroupKind() == id.GroupKind() && own.Name == id.Name {
			object.Unstructured = object.DeepCopy()
			object.SetNamespace("")
			return object, true
		}
	}
	return Object{}, false
}

// Every returns the ordinary object and the hooks with the given identity. Nil contents have none.
func (c *Contents) Every(id ID) (found []Object) {
	if c == nil {
		return nil
	}
	if object, ok := c.byID[id]; ok {
		found = append(found, object)
	}
	for _, hook := range c.Hooks {
		if hook.ID() == id {
			found = append(found, hook.Object)
		}
	}
	return found
}

// HasHook reports whether a hook has the given identity. Nil contents have none.
func (c *Contents) HasHook(id ID) bool {
	return c != nil && slices.ContainsFunc(c.Hooks, func(hook Hook) bool { return hook.ID() == id })
}

// All returns the ordinary objects followed by those of the hooks.
func (c *Contents) All() []Object {
	all := slices.Clone(c.Objects)
	for _, hook := range c.Hooks {
		all = append(all, hook.Object)
	}
	return all
}

// HooksFor returns the indexes in Hooks of an event's hooks, in the order in which Helm runs them.
func (c *Contents) HooksFor(event helm.HookEvent) []int {
	var indexes []int
	for i, hook := range c.Hooks {
		if slices.Contains(hook.Spec.Events, event) {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int {
		left := c.Hooks[a].Spec
		right := c.Hooks[b].Spec
		return cmp.Or(cmp.Compare(left.Weight, right.Weight), cmp.Compare(left.Name, right.Name))
	})
	return indexes
}

// DeletedOn reports whether the hook's object is deleted at the given moment. As in Helm, a CRD never is.
func (h Hook) DeletedOn(policy helm.HookDeletePolicy) bool {
	if h.ID().IsCRD() {
		return false
	}
	if policy == helm.HookBeforeHookCreation && h.ID().HoldsData() {
		// Every run would empty it. It is applied in place instead.
		return false
	}
	if policy == helm.HookBeforeHookCreation && (len(h.Spec.DeletePolicies) == 0 || h.ID().Runs()) {
		// A Job or Pod that is left from an earlier run would not run again.
		return true
	}
	return slices.Contains(h.Spec.DeletePolicies, policy)
}

// CompareForDeletion orders kinds as Helm deletes them, except that custom resources go first,
// while the controllers and CRDs that they need are still there.
func CompareForDeletion(a, b schema.GroupKind) int {
	return cmp.Or(
		cmp.Compare(slices.Index(releaseutil.UninstallOrder, a.Kind), slices.Index(releaseutil.UninstallOrder, b.Kind)),
		cmp.Compare(a.Kind, b.Kind),
	)
}

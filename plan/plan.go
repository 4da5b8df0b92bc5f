// Package plan describes what skeg would do to a set of releases. It is data only,
// and its JSON form is the stable output of `skeg plan -o json`. A plan holds no secret value.
package plan

import "slices"

// Plan is what one command would do.
type Plan struct {
	// Digest identifies the plan. `skeg apply --expect` refuses a plan with another.
	Digest   string    `json:"digest"`
	Releases []Release `json:"releases"`
}

// Blocked reports whether a finding of any release stops the plan from being applied.
func (p Plan) Blocked() bool { return slices.ContainsFunc(p.Releases, Release.Blocked) }

// HasChanges reports whether applying the plan would do anything.
func (p Plan) HasChanges() bool {
	return slices.ContainsFunc(p.Releases, func(r Release) bool { return r.Action != ActionNone })
}

// Release is what would happen to one release.
type Release struct {
	// Name and Namespace are those of the HelmRelease.
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Action    Action `json:"action"`
	// Reason says why the action is needed.
	Reason string `json:"reason,omitempty"`

	ReleaseName     string `json:"releaseName"`
	TargetNamespace string `json:"targetNamespace"`
	// BaseRevision is the latest stored revision, or 0 when there is none.
	BaseRevision int `json:"baseRevision"`
	// Revision is the latest revision once the plan is applied, or 0 when there will be none.
	Revision int `json:"revision"`
	// Chart and Version name the chart of Revision, or of BaseRevision for an uninstall.
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`

	// Values lists the changed values of an upgrade.
	Values []Value `json:"values,omitempty"`
	// Changes lists objects in the order in which they are written. Unchanged ones are left out.
	Changes []Change `json:"changes"`
	// Hooks lists the hooks in the order in which they run.
	Hooks    []Hook    `json:"hooks,omitempty"`
	Findings []Finding `json:"findings"`
	// Backups names the CRDs that a bundle's upgrade saves, with their objects, before its first write.
	Backups []string `json:"backups,omitempty"`
}

// Blocked reports whether a finding stops the plan from being applied.
func (r Release) Blocked() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == SeverityError })
}

// Action is what happens to a release.
type Action string

// Actions.
const (
	ActionNone      Action = "none"
	ActionInstall   Action = "install"
	ActionUpgrade   Action = "upgrade"
	ActionRollback  Action = "rollback"
	ActionRepair    Action = "repair"
	ActionUninstall Action = "uninstall"
)

// Change is what happens to one object.
type Change struct {
	Op         Op     `json:"op"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Reason explains an op that is not obvious, such as why an object is kept.
	Reason string `json:"reason,omitempty"`
	// Fields lists the changed fields of an object that exists.
	Fields []Field `json:"fields,omitempty"`
}

// Op is what happens to an object.
type Op string

// Ops.
const (
	OpCreate Op = "create"
	OpUpdate Op = "update"
	// OpRecreate deletes the object and creates it again.
	OpRecreate Op = "recreate"
	// OpAdopt updates an object that the release did not own before.
	OpAdopt  Op = "adopt"
	OpDelete Op = "delete"
	// OpKeep leaves an object that the release no longer declares.
	OpKeep Op = "keep"
)

// Placeholders for values that a plan does not show.
const (
	Hidden          = "(hidden)"
	KnownAfterApply = "(known after apply)"
)

// Field is one changed field. Before and After are JSON values, [Hidden] or [KnownAfterApply];
// nil means that the field is absent.
type Field struct {
	Path   string `json:"path"`
	Before any    `json:"before"`
	After  any    `json:"after"`
	// Manager is the field manager that set Before, when that was not Helm or skeg.
	Manager string `json:"manager,omitempty"`
}

// Value is one changed chart value. Before and After are as in [Field].
type Value struct {
	Path   string `json:"path"`
	Before any    `json:"before"`
	After  any    `json:"after"`
	// Source names the layer that sets After, and its line where there is one.
	Source string `json:"source,omitempty"`
}

// Hook is one run of a hook.
type Hook struct {
	// Event is Helm's name for the moment, such as pre-upgrade.
	Event string `json:"event"`
	// Op is create; update or recreate when the object is left from an earlier run;
	// or keep when the last attempt's run is awaited again.
	Op         Op     `json:"op"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Weight     int    `json:"weight"`
}

// Finding is a problem found while planning.
type Finding struct {
	// Code names the kind of problem. docs/reference/findings.md lists them.
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	// Object is the object concerned, as Kind/namespace/name or Kind/name.
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Severity says what a finding means for the plan.
type Severity string

// Severities.
const (
	// SeverityError blocks the plan.
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
	// SeverityUnchecked means that a check could not tell.
	SeverityUnchecked Severity = "unchecked"
)

package importer

import (
	"cmp"
	"math"
	"slices"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/health"
)

const (
	fluxMaxHistory = 5
	// Flux and skeg have the same.
	defaultTimeout = 5 * time.Minute
)

// fluxPolicies goes by the settings for upgrades, where Flux has one for each action and skeg one for all.
func (d *draft) fluxPolicies(spec node) {
	install := spec.at("install")
	upgrade := spec.at("upgrade")
	// skeg always applies server-side, prunes what a failed revision left, and reuses the name of an uninstalled release.
	spec.needless("persistentClient", "waitStrategy", "install.replace", "install.serverSideApply", "upgrade.serverSideApply",
		"rollback.serverSideApply",
		"upgrade.cleanupOnFail", "rollback.cleanupOnFail", "install.disableTakeOwnership", "upgrade.disableTakeOwnership",
		"upgrade.chartNameChangeStrategy")
	if propagation := spec.at("uninstall.deletionPropagation"); propagation.value == "background" {
		propagation.take()
	}
	d.spec.Interval = spec.at("interval").duration()
	d.spec.CreateNamespace = install.at("createNamespace").isTrue()
	d.spec.MaxHistory = new(int32(fluxMaxHistory))
	if limit := spec.at("maxHistory"); limit.isSet() {
		d.spec.MaxHistory = new(max(limit.number(), 0))
	}
	d.fluxTimeout(spec)
	if d.fluxSwitch(spec, "disableWait") {
		d.spec.Wait = v1.WaitNone
		spec.needless("install.disableWaitForJobs", "upgrade.disableWaitForJobs", "rollback.disableWaitForJobs")
	}
	if d.fluxSwitch(spec, "disableHooks") {
		d.spec.Hooks = v1.HooksSkip
	}
	if preserve := upgrade.at("preserveValues"); preserve.isTrue() {
		d.hold(preserve.String(), "skeg keeps no values from earlier revisions; declare all that `helm get values` shows")
	}
	for _, force := range []node{upgrade.at("force"), spec.at("rollback.force")} {
		if force.isTrue() {
			d.lose(force.String(), "skeg takes over conflicting fields, but replaces no whole object; spec.recreate allows that")
		}
	}
	d.fluxCRDs(install, upgrade)
	d.fluxFailures(install, upgrade)
	d.fluxTests(spec)
	d.fluxDrift(spec.at("driftDetection"))
	d.fluxHealth(spec.at("healthCheckExprs"))
}

// fluxTimeout takes the longest, so that nothing fails that had time enough before.
func (d *draft) fluxTimeout(spec node) {
	general := spec.at("timeout").duration()
	d.spec.Timeout = general
	longest := defaultTimeout
	if general != nil {
		longest = general.Duration
	}
	for _, action := range []string{"install", "upgrade", "rollback", "test", "uninstall"} {
		if own := spec.at(action + ".timeout").duration(); own != nil && own.Duration > longest {
			d.spec.Timeout = own
			longest = own.Duration
		}
	}
}

func (d *draft) fluxSwitch(spec node, name string) bool {
	on := spec.at("upgrade." + name).isTrue()
	for _, action := range []string{"install", "rollback", "uninstall"} {
		if own := spec.at(action + "." + name); own.isTrue() != on && (own.isSet() || action == "install") {
			d.lose(own.String(), "skeg has one setting for all actions, and takes that of spec.upgrade")
		}
	}
	return on
}

func (d *draft) fluxCRDs(install, upgrade node) {
	policy := func(action node) string { return action.at("crds").choice("Skip", "Create", "CreateReplace") }
	onInstall := policy(install)
	onUpgrade := cmp.Or(policy(upgrade), "Skip")
	if install.at("skipCRDs").isTrue() {
		onInstall = "Skip"
	}
	switch {
	case onUpgrade == "CreateReplace":
		d.spec.CRDs = v1.CRDsUpgrade
	case onInstall == "Skip" && onUpgrade == "Skip":
		d.spec.CRDs = v1.CRDsSkip
	default:
		d.spec.CRDs = v1.CRDsCreate
	}
}

func (d *draft) fluxFailures(install, upgrade node) {
	retriesForEver := func(action node) bool {
		action.needless("strategy.retryInterval", "remediation.remediateLastFailure")
		return action.at("strategy.name").choice("RemediateOnFailure", "RetryOnFailure") == "RetryOnFailure"
	}
	installRetries := install.at("remediation.retries").number()
	remediation := upgrade.at("remediation")
	if retriesForEver(install) {
		installRetries = -1
	}
	retries := remediation.at("retries").number()
	strategy := remediation.at("strategy")
	remediates := retries != 0 || remediation.at("remediateLastFailure").isTrue()
	uninstalls := strategy.choice("rollback", "uninstall") == "uninstall"
	switch {
	case retriesForEver(upgrade):
		d.spec.FailurePolicy = v1.FailureRetry
		retries = -1
	case remediates && uninstalls:
		d.spec.FailurePolicy = v1.FailureRetry
		d.lose(strategy.String(), "skeg never uninstalls after a failure, and tries again instead")
	case remediates:
		d.spec.FailurePolicy = v1.FailureRollback
	case installRetries != 0:
		d.spec.FailurePolicy = v1.FailureRetry
		retries = installRetries
		d.note(install.String(), "its retries hold for upgrades too")
	default:
		d.spec.FailurePolicy = v1.FailureStop
	}
	switch {
	case retries < 0 && d.spec.FailurePolicy == v1.FailureRollback:
		d.spec.MaxRetries = new(int32(math.MaxInt32))
	case retries > 0 || (retries == 0 && d.spec.FailurePolicy == v1.FailureRetry):
		d.spec.MaxRetries = &retries
	}
}

func (d *draft) fluxTests(spec node) {
	ignore := spec.at("test.ignoreFailures").isTrue()
	spec.needless("install.remediation.ignoreTestFailures")
	if own := spec.at("upgrade.remediation.ignoreTestFailures"); own.isSet() {
		ignore = own.isTrue()
	}
	if spec.at("test.enable").isTrue() {
		d.spec.Test = &v1.Test{Enable: true, IgnoreFailures: ignore}
	} else {
		spec.needless("test")
	}
}

func (d *draft) fluxDrift(detection node) {
	mode := detection.at("mode").choice("enabled", "warn", "disabled")
	d.spec.Drift = &v1.Drift{Mode: cmp.Or(map[string]v1.DriftMode{"enabled": v1.DriftRepair, "warn": v1.DriftReport}[mode], v1.DriftIgnore)}
	if d.spec.Drift.Mode == v1.DriftIgnore {
		// Flux has no use for the rules then, whereas skeg would heed them in upgrades.
		detection.needless("ignore")
		return
	}
	for _, rule := range detection.at("ignore").items() {
		d.ignoreDrift(selectorOf(rule.at("target")), rule.at("paths"))
	}
}

func (d *draft) ignoreDrift(target *v1.Selector, pointers node) {
	var paths []string
	for _, pointer := range pointers.items() {
		if path := pointer.text(); len(path) > 1 && path[0] == '/' {
			paths = append(paths, path)
		} else {
			d.spec.Drift.Mode = v1.DriftReport
			d.lose(pointer.String(), "skeg ignores fields, named as in /spec/replicas, and no whole object; spec.drift.mode is Report until you list them")
		}
	}
	if len(paths) > 0 {
		d.spec.Drift.Ignore = append(d.spec.Drift.Ignore, v1.IgnoreRule{Target: target, Paths: paths})
		d.note("", "the fields in spec.drift.ignore keep their live value in upgrades too")
	}
}

func (d *draft) fluxHealth(expressions node) {
	for _, item := range expressions.items() {
		check := v1.HealthCheck{
			APIVersion: item.at("apiVersion").text(), Kind: item.at("kind").text(), Ready: item.at("current").required(),
			Failed: item.at("failed").text(),
		}
		// Flux asks this one first.
		if busy := item.at("inProgress").text(); busy != "" {
			check.Ready = "!(" + busy + ") && (" + check.Ready + ")"
			if check.Failed != "" {
				check.Failed = "!(" + busy + ") && (" + check.Failed + ")"
			}
		}
		if slices.Contains([]string{check.APIVersion, check.Kind}, "") || health.ValidateChecks([]v1.HealthCheck{check}) != nil {
			d.lose(item.String(), "skeg cannot use it as it stands; write it anew in spec.healthChecks")
			continue
		}
		d.spec.HealthChecks = append(d.spec.HealthChecks, check)
	}
}

package preflight

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// policy is what admission knows of a namespace.
type policy struct {
	namespace metav1.ObjectMeta
	quotas    []corev1.ResourceQuota
	limits    []corev1.LimitRange
	// rewritten says that the operation changes it, so that a dry run now would not show it.
	rewritten bool
}

// podCheck judges the pods of one namespace.
type podCheck struct {
	*Checker
	name      string
	workloads []workload
	live      policy
	isNew     bool
	// labelled says that the namespace's labels are known.
	labelled bool
	probes   map[*podSet]probe
	findings []plan.Finding
}

func (c *Checker) checkPods(ctx context.Context, dryRuns []plan.Finding) ([]plan.Finding, error) {
	byNamespace := map[string][]workload{}
	for _, step := range c.Steps {
		byNamespace[step.GetNamespace()] = nil
	}
	byNamespace[c.StorageNamespace] = nil
	delete(byNamespace, "")
	for _, w := range c.workloads() {
		byNamespace[w.GetNamespace()] = append(byNamespace[w.GetNamespace()], w)
	}
	findings := c.nameRefusals(dryRuns)
	constraints := &constraints{Checker: c}
	for _, name := range slices.Sorted(maps.Keys(byNamespace)) {
		check := &podCheck{Checker: c, name: name, workloads: byNamespace[name], probes: map[*podSet]probe{}}
		if err := check.run(ctx, constraints); err != nil {
			return nil, err
		}
		for _, found := range check.findings {
			// The server may have said the same of a bare Pod.
			if !slices.ContainsFunc(findings, func(f plan.Finding) bool {
				return f.Code == found.Code && f.Object == found.Object && f.Severity == plan.SeverityError
			}) {
				findings = append(findings, found)
			}
		}
	}
	return findings, nil
}

func (p *podCheck) run(ctx context.Context, constraints *constraints) error {
	if !slices.ContainsFunc(p.workloads, workload.wantsRoom) {
		return p.countObjects(ctx)
	}
	if slices.Contains(p.Awaited, p.name) {
		p.doubt("its pods were not checked, because a dependency creates it")
		return nil
	}
	if reveal, err := p.mayReveal(ctx, p.name); !reveal {
		p.doubt("its pods were not checked, because the account may not write there")
		return err
	}
	if err := p.read(ctx); err != nil {
		return err
	}
	if err := p.checkSecurity(ctx); err != nil {
		return err
	}
	if err := p.checkResources(ctx); err != nil {
		return err
	}
	p.checkQuotas()
	denied, err := constraints.check(ctx, p.at(StageObjects).namespace, p.workloads)
	p.findings = append(p.findings, denied...)
	return err
}

// countObjects sums the new objects of a namespace in which no pod starts.
// Quotas that may not be read are left to the dry runs, which have weighed each object alone.
func (p *podCheck) countObjects(ctx context.Context) error {
	added := slices.ContainsFunc(slices.Collect(maps.Values(p.newObjects())), func(amount resource.Quantity) bool { return amount.Sign() > 0 })
	if !added || slices.Contains(p.Awaited, p.name) || p.creates(manifest.ID{Kind: "Namespace", Name: p.name}) {
		return nil
	}
	if reveal, err := p.mayReveal(ctx, p.name); !reveal {
		return err
	}
	quotas, err := p.Caller.Core.ResourceQuotas(p.name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return unlessAnswer(err)
	}
	p.live.namespace.Name = p.name
	p.live.quotas = quotas.Items
	p.workloads = nil
	p.checkQuotas()
	return nil
}

func (p *podCheck) doubt(message string) {
	p.findings = append(p.findings, finding.Unchecked(finding.PolicyUnknown, "Namespace/"+p.name, message))
}

// refuse reports pods that will be refused. That blocks only if the release would wait for them.
func (p *podCheck) refuse(w workload, code, cause, remedy string) {
	found := finding.Error(code, w.ID().String(), p.Secrets.Text(cause), remedy)
	if w.uncertain {
		found.Severity = plan.SeverityWarning
	}
	p.findings = append(p.findings, found)
}

func (p *podCheck) read(ctx context.Context) error {
	p.live.namespace.Name = p.name
	if p.isNew = p.creates(manifest.ID{Kind: "Namespace", Name: p.name}); p.isNew {
		p.labelled = true
		return nil
	}
	namespace, err := p.Caller.Core.Namespaces().Get(ctx, p.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		p.isNew = true
		p.labelled = true
		return nil
	}
	if p.labelled = err == nil; p.labelled {
		p.live.namespace = namespace.ObjectMeta
	} else if err = unlessAnswer(err); err != nil {
		return err
	}
	if quotas, err := p.Caller.Core.ResourceQuotas(p.name).List(ctx, metav1.ListOptions{}); err == nil {
		p.live.quotas = quotas.Items
	} else if err := p.unread("resourcequotas", err); err != nil {
		return err
	}
	limits, err := p.Caller.Core.LimitRanges(p.name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return p.unread("limitranges", err)
	}
	p.live.limits = limits.Items
	return nil
}

func (p *podCheck) unread(what string, err error) error {
	p.doubt("pods were not checked against its " + what + ", which could not be listed")
	return unlessAnswer(err)
}

// at returns the policy that holds for the pods of a stage.
func (p *podCheck) at(stage Stage) policy {
	result := policy{namespace: p.live.namespace, quotas: slices.Clone(p.live.quotas), limits: slices.Clone(p.live.limits), rewritten: p.isNew}
	for _, step := range p.upTo(stage) {
		if result.drop(step.ID()) {
			result.add(step, p.live)
		}
	}
	if stage >= StageObjects {
		for _, object := range p.Pruned {
			result.drop(object.ID())
		}
	}
	return result
}

// drop removes an object, and reports whether it is one that belongs to the policy.
func (p *policy) drop(id manifest.ID) bool {
	switch name := p.namespace.Name; {
	case id.IsCore("Namespace") && id.Name == name:
	case id.IsCore("ResourceQuota") && id.Namespace == name:
		p.quotas = slices.DeleteFunc(p.quotas, func(quota corev1.ResourceQuota) bool { return quota.Name == id.Name })
	case id.IsCore("LimitRange") && id.Namespace == name:
		p.limits = slices.DeleteFunc(p.limits, func(limits corev1.LimitRange) bool { return limits.Name == id.Name })
	default:
		return false
	}
	p.rewritten = true
	return true
}

func (p *policy) add(step Step, live policy) {
	object := step.outcome()
	switch object.GetKind() {
	case "Namespace":
		if step.After != nil && step.Before != nil {
			// The server's answer has the labels of others, and lacks those that the chart dropped.
			p.namespace.Labels = nil
		}
		p.namespace.Labels = labels.Merge(p.namespace.Labels, object.GetLabels())
		p.namespace.Annotations = labels.Merge(p.namespace.Annotations, object.GetAnnotations())
	case "ResourceQuota":
		quota, _ := decode[corev1.ResourceQuota](object.Object)
		for _, old := range live.quotas {
			if old.Name == quota.Name {
				quota.Status = old.Status
			}
		}
		p.quotas = append(p.quotas, quota)
	case "LimitRange":
		limits, _ := decode[corev1.LimitRange](object.Object)
		p.limits = append(p.limits, limits)
	}
}

// probe is the server's answer to the dry run of a pod made from a template.
type probe struct {
	accepted bool
	// code names the policy that refused it, or is empty if the answer says nothing of those.
	code, message string
}

// passed reports whether the pod got past a policy. Admission applies them in this order.
func (p probe) passed(code string) bool {
	order := []string{finding.LimitRangeViolated, finding.PodSecurityViolated, finding.QuotaExceeded}
	return p.accepted || slices.Index(order, p.code) > slices.Index(order, code)
}

// probe asks the server, which knows what skeg cannot: exemptions, defaults, and webhooks that put a pod right.
func (p *podCheck) probe(ctx context.Context, w workload) (probe, error) {
	if known, asked := p.probes[w.podSet]; asked || p.at(w.Stage).rewritten {
		return known, nil
	}
	pod := w.pod.DeepCopy()
	pod.GenerateName = "skeg-preflight-"
	if p.creates(manifest.ID{Kind: "ServiceAccount", Namespace: p.name, Name: w.account()}) {
		pod.Spec.ServiceAccountName = ""
		pod.Spec.DeprecatedServiceAccount = ""
	}
	if p.creates(priorityClass(pod.Spec.PriorityClassName)) {
		pod.Spec.PriorityClassName = ""
	}
	_, err := p.Caller.Core.Pods(p.name).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	result := probe{accepted: err == nil}
	if err != nil {
		result.code = policyCode(err.Error())
		result.message = err.Error()
	}
	p.probes[w.podSet] = result
	return result, unlessAnswer(err)
}

var limitRangeRefusal = regexp.MustCompile(`(usage|request ratio) per (Container|Pod|PersistentVolumeClaim) is`)

// policyCode tells from the server's message which of the built-in policies refused.
func policyCode(message string) string {
	switch {
	case strings.Contains(message, "violates PodSecurity"):
		return finding.PodSecurityViolated
	case strings.Contains(message, "exceeded quota:"), strings.Contains(message, "failed quota:"):
		return finding.QuotaExceeded
	case limitRangeRefusal.MatchString(message):
		return finding.LimitRangeViolated
	case strings.Contains(message, "any security context constraint"):
		return finding.SCCDenied
	}
	return ""
}

// nameRefusals gives the dry runs' refusals the code of their policy, and doubts them if the operation changes it first.
func (c *Checker) nameRefusals(dryRuns []plan.Finding) []plan.Finding {
	findings := slices.Clone(dryRuns)
	for i, f := range findings {
		code := policyCode(f.Message)
		at := slices.IndexFunc(c.Steps, func(step Step) bool { return step.ID().String() == f.Object })
		if f.Code != finding.AdmissionDenied || code == "" || at < 0 {
			continue
		}
		findings[i].Code = code
		if slices.ContainsFunc(c.before(at), func(earlier Step) bool { return changesPolicy(earlier.ID(), code, c.Steps[at].GetNamespace()) }) {
			findings[i] = finding.Unchecked(finding.DryRunUnavailable, f.Object,
				"this plan first changes the policy that refuses it now: "+f.Message)
		}
	}
	return findings
}

func changesPolicy(id manifest.ID, code, namespace string) bool {
	if code == finding.SCCDenied {
		return id.GroupKind() == sccKind() || isBinding(id) || isRole(id)
	}
	return (&policy{namespace: metav1.ObjectMeta{Name: namespace}}).drop(id)
}

package preflight

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Strategies of an SCC.
const (
	runAsAny         = "RunAsAny"
	mustRunAs        = "MustRunAs"
	mustRunAsRange   = "MustRunAsRange"
	mustRunAsNonRoot = "MustRunAsNonRoot"

	// OpenShift hands out its namespaces' ranges from here up.
	firstAllocatedID = 1_000_000_000
)

// scc is the part of a SecurityContextConstraints that can refuse a pod. OpenShift's own types and
// admission code cannot be imported without Kubernetes' whole source tree.
type scc struct {
	metav1.ObjectMeta `json:"metadata"`

	Privileged          bool                `json:"allowPrivilegedContainer"`
	PrivilegeEscalation *bool               `json:"allowPrivilegeEscalation"`
	HostNetwork         bool                `json:"allowHostNetwork"`
	HostPorts           bool                `json:"allowHostPorts"`
	HostPID             bool                `json:"allowHostPID"`
	HostIPC             bool                `json:"allowHostIPC"`
	ReadOnlyRoot        bool                `json:"readOnlyRootFilesystem"`
	Capabilities        []corev1.Capability `json:"allowedCapabilities"`
	AddedCapabilities   []corev1.Capability `json:"defaultAddCapabilities"`
	DroppedCapabilities []corev1.Capability `json:"requiredDropCapabilities"`
	Volumes             []string            `json:"volumes"`
	SeccompProfiles     []string            `json:"seccompProfiles"`
	UserNamespaceLevel  string              `json:"userNamespaceLevel"`
	RunAsUser           strategy            `json:"runAsUser"`
	FSGroup             strategy            `json:"fsGroup"`
	SupplementalGroups  strategy            `json:"supplementalGroups"`
	SELinux             strategy            `json:"seLinuxContext"`
	Users               []string            `json:"users"`
	Groups              []string            `json:"groups"`
}

type strategy struct {
	Type    string                 `json:"type"`
	UID     *int64                 `json:"uid"`
	Min     *int64                 `json:"uidRangeMin"`
	Max     *int64                 `json:"uidRangeMax"`
	Ranges  []idRange              `json:"ranges"`
	Options *corev1.SELinuxOptions `json:"seLinuxOptions"`
}

type idRange struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

// allocated reads a namespace's ranges. Before it has any, every ID that it might be given counts.
func allocated(annotation string) []idRange {
	var ranges []idRange
	for block := range strings.SplitSeq(annotation, ",") {
		var first, second int64
		var separator rune
		if _, err := fmt.Sscanf(block, "%d%c%d", &first, &separator, &second); err != nil {
			return []idRange{{Min: firstAllocatedID, Max: math.MaxInt64}}
		}
		if separator == '/' {
			second += first - 1
		}
		ranges = append(ranges, idRange{Min: first, Max: second})
	}
	return ranges
}

func (s strategy) admits(id *int64, annotation string) bool {
	ranges := s.Ranges
	switch {
	case id == nil, s.Type == runAsAny, s.Type == "":
		return true
	case s.Type == mustRunAsNonRoot:
		return *id != 0
	case s.UID != nil:
		return *id == *s.UID
	case s.Min != nil && s.Max != nil:
		ranges = []idRange{{Min: *s.Min, Max: *s.Max}}
	case len(ranges) == 0:
		ranges = allocated(annotation)
	}
	return slices.ContainsFunc(ranges, func(r idRange) bool { return r.Min <= *id && *id <= r.Max })
}

// objections gathers what an SCC does not allow.
type objections []string

func (o *objections) unless(allowed bool, what string) {
	if !allowed {
		*o = append(*o, what)
	}
}

func (o *objections) unlessID(s strategy, field string, id *int64, annotation string) {
	if !s.admits(id, annotation) {
		*o = append(*o, fmt.Sprintf("%s %d", field, *id))
	}
}

// refuses lists what the SCC does not allow in a pod. What the pod leaves unset, the SCC fills in.
func (s scc) refuses(pod *corev1.Pod, namespace metav1.ObjectMeta) []string {
	const prefix = "openshift.io/sa.scc."
	uids := namespace.Annotations[prefix+"uid-range"]
	spec := &pod.Spec
	groups := cmp.Or(namespace.Annotations[prefix+"supplemental-groups"], uids)
	shared := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	var found objections
	required := pod.Annotations["openshift.io/required-scc"]
	found.unless(required == "" || required == s.Name, "a pod that requires the SCC "+required)
	found.unless(s.HostNetwork || !spec.HostNetwork, "hostNetwork")
	found.unless(s.HostPID || !spec.HostPID, "hostPID")
	found.unless(s.HostIPC || !spec.HostIPC, "hostIPC")
	found.unless(s.UserNamespaceLevel != "RequirePodLevel" || (spec.HostUsers != nil && !*spec.HostUsers), "hostUsers")
	found.unlessID(s.FSGroup, "fsGroup", shared.FSGroup, groups)
	for _, group := range shared.SupplementalGroups {
		found.unlessID(s.SupplementalGroups, "supplemental group", &group, groups)
	}
	for _, volume := range spec.Volumes {
		kind := volumeKind(volume)
		found.unless(slices.ContainsFunc(s.Volumes, func(allowed string) bool { return allowed == every || strings.EqualFold(allowed, kind) }),
			kind+" volumes")
	}
	for _, container := range containersOf(spec) {
		own := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
		user := cmp.Or(own.RunAsUser, shared.RunAsUser)
		nonRoot := cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot)
		found.unlessID(s.RunAsUser, "runAsUser", user, uids)
		found.unless(s.RunAsUser.Type != mustRunAsNonRoot || user != nil || nonRoot == nil || *nonRoot, "runAsNonRoot false")
		found.unless(s.admitsSELinux(cmp.Or(own.SELinuxOptions, shared.SELinuxOptions), namespace.Annotations[prefix+"mcs"]),
			"these seLinuxOptions")
		found.unless(s.admitsSeccomp(cmp.Or(own.SeccompProfile, shared.SeccompProfile)), "this seccompProfile")
		found.unless(s.HostPorts || !slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool {
			return port.HostPort != 0 || spec.HostNetwork
		}), "host ports")
		found = append(found, s.refusesPrivileges(own)...)
	}
	return distinct(found)
}

func (s scc) refusesPrivileges(own *corev1.SecurityContext) objections {
	is := func(flag *bool, value bool) bool { return flag != nil && *flag == value }
	var found objections
	found.unless(s.Privileged || !is(own.Privileged, true), "privileged containers")
	found.unless(!is(s.PrivilegeEscalation, false) || !is(own.AllowPrivilegeEscalation, true), "allowPrivilegeEscalation")
	found.unless(!s.ReadOnlyRoot || !is(own.ReadOnlyRootFilesystem, false), "a writable root file system")
	allowed := slices.Concat(s.Capabilities, s.AddedCapabilities)
	for _, added := range cmp.Or(own.Capabilities, &corev1.Capabilities{}).Add {
		found.unless(slices.Contains(allowed, every) || slices.Contains(allowed, added), "the capability "+string(added))
	}
	return found
}

func (s scc) admitsSELinux(options *corev1.SELinuxOptions, namespaceLevel string) bool {
	if options == nil || s.SELinux.Type != mustRunAs {
		return true
	}
	fixed := cmp.Or(s.SELinux.Options, &corev1.SELinuxOptions{})
	agrees := func(given, want string) bool { return given == "" || given == want }
	categories := func(level string) string {
		return strings.Join(distinct(strings.FieldsFunc(level, func(r rune) bool { return r == ':' || r == ',' })), ",")
	}
	return agrees(options.User, fixed.User) && agrees(options.Role, fixed.Role) && agrees(options.Type, fixed.Type) &&
		agrees(categories(options.Level), categories(cmp.Or(fixed.Level, namespaceLevel, options.Level)))
}

func (s scc) admitsSeccomp(profile *corev1.SeccompProfile) bool {
	if profile == nil || slices.Contains(s.SeccompProfiles, every) {
		return true
	}
	switch profile.Type {
	case corev1.SeccompProfileTypeRuntimeDefault:
		return slices.Contains(s.SeccompProfiles, "runtime/default") || slices.Contains(s.SeccompProfiles, "docker/default")
	case corev1.SeccompProfileTypeLocalhost:
		return slices.Contains(s.SeccompProfiles, "localhost/"+*cmp.Or(profile.LocalhostProfile, new("")))
	default:
		return slices.Contains(s.SeccompProfiles, "unconfined")
	}
}

// volumeKind returns the name of the volume's source field, which is what SCCs call it, give or take its case.
func volumeKind(volume corev1.Volume) string {
	var fields map[string]json.RawMessage
	if data, err := json.Marshal(volume.VolumeSource); err != nil || json.Unmarshal(data, &fields) != nil || len(fields) == 0 {
		return "emptyDir"
	}
	if volume.VsphereVolume != nil {
		return "vsphere"
	}
	return slices.Sorted(maps.Keys(fields))[0]
}

// breadth orders SCCs from the narrowest, by what OpenShift weighs and in its order.
func (s scc) breadth() []int {
	weigh := func(flag bool) int {
		if flag {
			return 1
		}
		return 0
	}
	hostPath := slices.Contains(s.Volumes, "hostPath") || slices.Contains(s.Volumes, every)
	risky := slices.ContainsFunc(s.Volumes, func(kind string) bool { return !slices.Contains(baseVolumes(), kind) })
	return []int{
		weigh(s.Privileged), weigh(s.HostPorts), weigh(s.HostNetwork), weigh(hostPath), weigh(risky),
		slices.Index([]string{mustRunAs, mustRunAsRange, mustRunAsNonRoot, runAsAny}, s.RunAsUser.Type), weigh(s.SELinux.Type == runAsAny),
		weigh(slices.Contains(s.Capabilities, every)), weigh(!slices.Contains(s.DroppedCapabilities, "ALL")), len(s.Capabilities),
	}
}

func baseVolumes() []string {
	return []string{"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected", "secret"}
}

// defaultSCCs are those of a new OpenShift cluster.
func defaultSCCs() []scc {
	anyID := strategy{Type: runAsAny}
	var all []scc
	derive := func(base scc, name string, change func(*scc)) scc {
		base.Name = name
		base.Groups = nil
		change(&base)
		all = append(all, base)
		return base
	}
	tighten := func(s *scc) {
		s.PrivilegeEscalation = new(false)
		s.SeccompProfiles = []string{"runtime/default"}
		s.Capabilities = []corev1.Capability{"NET_BIND_SERVICE"}
		s.DroppedCapabilities = []corev1.Capability{"ALL"}
	}
	inUserNamespace := func(s *scc, first int64) {
		const last = 65534
		s.UserNamespaceLevel = "RequirePodLevel"
		s.RunAsUser.Min = &first
		s.RunAsUser.Max = new(int64(last))
		s.FSGroup.Ranges = []idRange{{Min: first, Max: last}}
	}
	restricted := derive(scc{}, "restricted", func(s *scc) {
		s.Volumes = baseVolumes()
		s.SupplementalGroups = anyID
		s.RunAsUser.Type = mustRunAsRange
		s.FSGroup.Type = mustRunAs
		s.SELinux.Type = mustRunAs
	})
	derive(restricted, "restricted-v2", func(s *scc) { tighten(s); s.Groups = []string{authenticated} })
	derive(restricted, "restricted-v3", func(s *scc) { tighten(s); inUserNamespace(s, 1000); s.Groups = []string{authenticated} })
	derive(restricted, "nested-container", func(s *scc) {
		inUserNamespace(s, 0)
		s.Capabilities = []corev1.Capability{"SETUID", "SETGID"}
		s.SeccompProfiles = []string{every}
	})
	nonRoot := derive(restricted, "nonroot", func(s *scc) {
		s.RunAsUser.Type = mustRunAsNonRoot
		s.FSGroup = anyID
	})
	derive(nonRoot, "nonroot-v2", tighten)
	anyUID := derive(nonRoot, "anyuid", func(s *scc) { s.RunAsUser = anyID })
	hostMount := derive(anyUID, "hostmount-anyuid", func(s *scc) { s.Volumes = append(baseVolumes(), "hostPath", "nfs") })
	derive(hostMount, "hostmount-anyuid-v2", func(s *scc) { s.SELinux = anyID })
	hostNetwork := derive(restricted, "hostnetwork", func(s *scc) {
		s.HostNetwork = true
		s.HostPorts = true
	})
	derive(hostNetwork, "hostnetwork-v2", tighten)
	hostAccess := derive(hostNetwork, "hostaccess", func(s *scc) {
		s.HostPID = true
		s.HostIPC = true
		s.Volumes = append(baseVolumes(), "hostPath")
	})
	derive(hostAccess, "privileged", func(s *scc) {
		s.Privileged = true
		s.RunAsUser = anyID
		s.FSGroup = anyID
		s.SELinux = anyID
		s.Volumes = []string{every}
		s.SeccompProfiles = []string{every}
		s.Capabilities = []corev1.Capability{every}
	})
	return all
}

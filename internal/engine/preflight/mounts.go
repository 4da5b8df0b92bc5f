package preflight

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// mount is one volume of a workload that can hold files of the workload's own.
type mount struct {
	workload manifest.ID
	volume   string
	// claim has no name for an emptyDir or an ephemeral volume.
	claim manifest.ClaimName
	// pods has at least one, since a workload that rests at zero is scaled up later without another look.
	pods ordinals
	// seeded says that its claim template brings data.
	seeded bool
	// former says that the release has dropped the workload or the volume before.
	former bool
	// paths and programs say where it is mounted, and in which images, without their registries and tags.
	paths, programs []string
	// address is how clients find its workload, whatever that is called: by the governing Service, and by the selector's labels.
	address []string
}

func (m mount) isScratch() bool { return m.claim.Name == "" }

// mountsOf also reads custom workloads that have a pod template where the built-in ones do.
func mountsOf(object *unstructured.Unstructured) (mounts []mount) {
	id := manifest.IDOf(object)
	spec, ok := specOf(object)
	if !ok && id.IsCustom() {
		spec, ok = decode[workloadSpec](mapping(object.Object, "spec"))
	}
	if !ok {
		return nil
	}
	pods := ordinalsOf(object)
	pods.end = max(pods.end, pods.first+1)
	address := addressOf(object)
	add := func(volume string, claim manifest.ClaimName, seeded bool) {
		m := mount{workload: id, volume: volume, claim: claim, pods: pods, seeded: seeded, address: address}
		m.paths, m.programs = usesOf(spec.Template.Spec.Containers, volume)
		mounts = append(mounts, m)
	}
	for _, template := range spec.VolumeClaimTemplates {
		add(template.Name, manifest.ClaimName{Namespace: id.Namespace, Name: template.Name + "-" + id.Name, PerPod: true},
			isSeeded(template.Spec))
	}
	for _, volume := range spec.Template.Spec.Volumes {
		switch {
		case slices.ContainsFunc(spec.VolumeClaimTemplates,
			func(template corev1.PersistentVolumeClaim) bool { return template.Name == volume.Name }):
		case volume.PersistentVolumeClaim != nil:
			add(volume.Name, manifest.ClaimName{Namespace: id.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, false)
		case volume.EmptyDir != nil || volume.Ephemeral != nil:
			add(volume.Name, manifest.ClaimName{}, false)
		}
	}
	return mounts
}

func addressOf(workload *unstructured.Unstructured) (address []string) {
	if service := text(workload.Object, "spec", "serviceName"); service != "" {
		address = append(address, "service "+service)
	}
	if selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels"); len(selector) > 0 {
		address = append(address, "selector "+labels.Set(selector).String())
	}
	return address
}

// isSeeded reports whether a new claim is a clone, comes from a snapshot, or picks a volume that is there.
func isSeeded(claim corev1.PersistentVolumeClaimSpec) bool {
	return claim.DataSource != nil || claim.DataSourceRef != nil || claim.VolumeName != "" || claim.Selector != nil
}

func usesOf(containers []corev1.Container, volume string) (paths, programs []string) {
	var all []string
	for _, container := range containers {
		program := programOf(container.Image)
		all = append(all, program)
		for _, mounted := range container.VolumeMounts {
			if mounted.Name == volume {
				paths = append(paths, path.Clean(mounted.MountPath))
				programs = append(programs, program)
			}
		}
	}
	if len(programs) == 0 {
		return nil, all
	}
	return paths, programs
}

func programOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// likeness says how much a mount looks like the successor of an earlier one. Zero means unrelated.
// A volume's name only breaks ties between workloads, since nearly every chart calls it data.
func (m mount) likeness(earlier mount) int {
	shares := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
	}
	sameWorkload := m.workload.Name == earlier.workload.Name
	sameVolume := m.volume == earlier.volume
	samePath := shares(m.paths, earlier.paths)
	sameProgram := shares(m.programs, earlier.programs)
	sameAddress := shares(m.address, earlier.address)
	// Many programs keep their files in /data. That tells something only while one takes the other's place.
	related := sameWorkload || sameProgram || sameAddress || (samePath && !earlier.former)
	if m.isScratch() {
		// Workloads gain scratch space all the time. It replaces a claim only in that claim's very place.
		related = (sameWorkload || sameProgram || sameAddress) && (samePath || (sameVolume && len(m.paths) == 0))
	}
	if !related {
		return 0
	}
	score := 0
	for _, same := range []bool{sameWorkload, samePath, sameProgram, sameAddress, sameVolume} {
		if score *= 2; same {
			score++
		}
	}
	return score
}

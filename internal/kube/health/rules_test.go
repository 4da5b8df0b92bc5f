package health

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

const password = "correct-horse"

// noon is when the rules are applied. The operation began at 11:50, and patience is five minutes.
func noon() time.Time { return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC) }

func at(clock string) string { return `"2026-01-01T` + clock + `Z"` }

func parse(t *testing.T, document string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(document), &object.Object))
	return object
}

func parseAs[T any](t *testing.T, document string) T {
	t.Helper()
	var object T
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
	return object
}

func examiner() Examiner {
	secrets := &redact.Redactor{}
	secrets.Add(password)
	return Examiner{Secrets: secrets, Patience: 5 * time.Minute, Since: noon().Add(-10 * time.Minute)}
}

// workload was last written at 11:55.
func workload(kind string, generation int, spec, status string) string {
	group := map[string]string{"Job": "batch"}[kind]
	return fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, spec: {%s}, status: {observedGeneration: %d, %s},
metadata: {name: web, uid: web, generation: %[4]d, managedFields: [{time: %[6]s, fieldsV1: {"f:spec": {}}}]}}`,
		cmp.Or(group, "apps"), kind, spec, generation, status, at("11:55:00"))
}

func pod(created, spec, status string) string {
	return fmt.Sprintf(`{metadata: {name: p, uid: p, creationTimestamp: %s, labels: {controller-revision-hash: one}}, spec: {%s}, status: {startTime: %[1]s, %[3]s}}`,
		at(created), spec, status)
}

func unready(since string) string {
	return `phase: Running, conditions: [{type: Ready, status: "False", lastTransitionTime: ` + at(since) + `}]`
}

func container(phase, fields string) string {
	return "phase: " + phase + ", containerStatuses: [{name: main, image: 'app:1', " + fields + "}]"
}

func crashing(restarts int, state string) string {
	return container("Running", fmt.Sprintf("restartCount: %d, state: {%s}, lastState: {terminated: {exitCode: 3, reason: Error, message: a log line}}", restarts, state))
}

func event(reason, clock, message string) string {
	return fmt.Sprintf("{reason: %s, lastTimestamp: %s, message: '%s'}", reason, at(clock), message)
}

func TestCauses(t *testing.T) {
	const (
		backOff  = "waiting: {reason: CrashLoopBackOff}"
		loop     = "pod p has container main in CrashLoopBackOff after exit code 3"
		security = `Error creating: pods "web-x7k2p" is forbidden: violates PodSecurity "restricted:latest": privileged`
		refused  = `its pods are refused: violates PodSecurity "restricted:latest": privileged`
		noRoom   = "pod p cannot be scheduled: 0/3 nodes are available: 3 Insufficient cpu"
		works    = `phase: Running, conditions: [{type: Ready, status: "True"}]`
		mounts   = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	)
	deployment := func(status string) string {
		return workload("Deployment", 2, "replicas: 2, progressDeadlineSeconds: 600", status)
	}
	rollout := func(reason, clock string) string {
		return deployment(`replicas: 2, updatedReplicas: 2, conditions: [{type: Progressing, status: "True", reason: ` + reason + `, lastUpdateTime: ` + at(clock) + `}]`)
	}
	failure := func(clock, message string) string {
		return `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, lastTransitionTime: ` + at(clock) + `, message: '` + message + `'}]`
	}
	unscheduled := func(since string) string {
		return `phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: ` + at(since) +
			`, message: "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available."}]`
	}
	set := func(revision string) string {
		return workload("StatefulSet", 2, "replicas: 1", "replicas: 1, updateRevision: "+revision)
	}
	settled, rolling := rollout("NewReplicaSetAvailable", "11:00:00"), deployment("replicas: 3, updatedReplicas: 1")
	job := workload("Job", 1, "", "active: 1")
	invalid := container("Pending", "state: {waiting: {reason: InvalidImageName}}")

	for _, row := range []struct {
		reason, live, newest string
		pods                 []string
		events               map[types.UID]string
		claims               map[string]claim
		state                State
		message              string
	}{
		{reason: "scaling within the deadline", live: settled, pods: []string{pod("11:52:00", "", unready("11:52:00"))}, state: Progressing, message: "pod p is not ready"},
		{reason: "scaling past the Deployment's deadline", live: settled, pods: []string{pod("11:49:00", "", unready("11:49:00"))}, state: Broken, message: "is not ready (for over 10m0s)"},
		{reason: "other kinds have the release's timeout", live: set("one"), pods: []string{pod("11:52:00", "", unready("11:52:00"))}, state: Broken, message: "(for over 5m0s)"},
		{reason: "a pod's own times show that it was ready", live: set("one"), pods: []string{pod("11:59:00", "", unready("11:59:59"))}, state: Broken, message: "pod p is no longer ready"},
		{reason: "so does the end of its rollout", live: rollout("NewReplicaSetAvailable", "11:59:00"), pods: []string{pod("11:59:00", "", unready("11:59:00"))}, state: Broken, message: "is no longer ready"},
		{reason: "an old pod is about to be replaced", live: rolling, pods: []string{pod("10:00:00", "", unready("11:59:59"))}, state: Progressing, message: "is not ready"},
		{reason: "pods that cannot be read", live: deployment(`conditions: [{type: Available, status: "False", lastTransitionTime: ` + at("11:00:00") + `}]`), state: Broken, message: "not been available for over 10m0s"},

		{reason: "a first crash", live: settled, pods: []string{pod("11:59:00", "", container("Running", "state: {terminated: {exitCode: 137, reason: OOMKilled}}"))}, state: Broken, message: "ended with exit code 137 (OOMKilled)"},
		{reason: "a short crash loop", live: settled, pods: []string{pod("11:58:00", "", crashing(5, backOff))}, state: Broken, message: loop},
		{reason: "a loop reads the same when the container has just ended", live: settled, pods: []string{pod("11:58:00", "", crashing(3, "terminated: {exitCode: 3}"))}, state: Broken, message: loop},
		{reason: "and while it runs, which may succeed", live: settled, pods: []string{pod("11:51:00", "", crashing(9, "running: {startedAt: "+at("11:59:58")+"}"))}, state: Broken, message: loop},
		{reason: "a long loop in this rollout", live: settled, pods: []string{pod("11:51:00", "", crashing(6, backOff))}, state: Failed, message: loop},
		{reason: "the operation may cure an earlier loop", live: settled, pods: []string{pod("11:10:00", "", crashing(9, backOff))}, state: Broken, message: loop},
		{reason: "the template works in another pod", live: settled, pods: []string{pod("11:51:00", "", crashing(9, backOff)), pod("11:51:00", "", works)}, state: Broken, message: loop},
		{reason: "a loop in a Deployment's old pod", live: rolling, pods: []string{pod("11:51:00", "", crashing(9, backOff))}, state: Broken, message: loop},
		{reason: "a loop in a StatefulSet's old pod", live: set("two"), pods: []string{pod("11:51:00", "", crashing(9, backOff))}, state: Broken, message: loop},
		{reason: "a Job counts its own attempts", live: job, pods: []string{pod("11:51:00", "restartPolicy: OnFailure", crashing(9, backOff))}, state: Broken, message: loop},
		{reason: "a Job may run for long", live: job, pods: []string{pod("09:00:00", "restartPolicy: Never", unready("09:00:00"))}, state: Progressing, message: "pod p is running"},

		{reason: "an image may yet be pushed", live: settled, pods: []string{pod("11:51:00", "", container("Pending", "state: {waiting: {reason: ErrImagePull}}"))}, state: Broken, message: "whose image app:1 cannot be pulled"},
		{reason: "an invalid image name", live: set("one"), pods: []string{pod("11:59:00", "", invalid)}, state: Failed, message: "whose image name app:1 is invalid"},
		{reason: "an invalid image name that is being replaced", live: set("two"), pods: []string{pod("11:59:00", "", invalid)}, state: Broken, message: "is invalid"},
		{reason: "the kubelet's words are redacted", live: settled, state: Broken, message: "in CreateContainerConfigError: bad ",
			pods: []string{pod("11:59:00", "", container("Pending", "state: {waiting: {reason: CreateContainerConfigError, message: bad "+password+"}}"))}},

		{reason: "the deadline passes in the operation", live: rollout("ProgressDeadlineExceeded", "11:59:00"), state: Failed, message: "Progress deadline exceeded"},
		{reason: "the deadline had passed before", live: rollout("ProgressDeadlineExceeded", "11:00:00"), state: Broken, message: "Progress deadline exceeded"},

		{reason: "Pod Security refuses the new template", live: deployment(failure("11:55:00", security)), newest: workload("ReplicaSet", 1, "", failure("11:55:00", security)), state: Failed, message: refused},
		{reason: "Pod Security refused the old template", live: deployment(failure("11:55:00", security)), newest: workload("ReplicaSet", 1, "", ""), state: Progressing},
		{reason: "it is not known which template was refused", live: deployment(failure("11:55:00", security)), state: Broken, message: refused},
		{reason: "quota may be freed", live: workload("ReplicaSet", 1, "replicas: 1", failure("11:55:00", `pods "web-a" is forbidden: exceeded quota: q`)), state: Broken, message: "refused: exceeded quota: q"},
		{reason: "a refusal in an Event", live: set("one"), events: map[types.UID]string{"web": event("FailedCreate", "11:55:01", "(combined from similar events): "+security)}, state: Failed, message: refused},
		{reason: "an Event from the second of the change", live: set("one"), events: map[types.UID]string{"web": event("FailedCreate", "11:55:00", security)}, state: Broken, message: refused},
		{reason: "an Event about an earlier template", live: set("one"), events: map[types.UID]string{"web": event("FailedCreate", "11:54:00", security)}, state: Progressing},
		{reason: "a pod was admitted since the Event", live: set("one"), events: map[types.UID]string{"web": event("FailedCreate", "11:56:00", security)},
			pods: []string{pod("11:59:00", "", "phase: Pending")}, state: Progressing, message: "is starting"},

		{reason: "an autoscaler may not have looked yet", live: settled, pods: []string{pod("11:59:50", "", unscheduled("11:59:50"))}, events: map[types.UID]string{"p": ""}, state: Progressing, message: noRoom},
		{reason: "no autoscaler has spoken", live: settled, pods: []string{pod("11:59:00", "", unscheduled("11:59:00"))}, events: map[types.UID]string{"p": ""}, state: Broken, message: noRoom},
		{reason: "an autoscaler adds a node", live: settled, pods: []string{pod("11:55:00", "", unscheduled("11:55:00"))},
			events: map[types.UID]string{"p": event("TriggeredScaleUp", "11:55:09", "")}, state: Progressing, message: noRoom + "; a node is being made ready for it"},
		{reason: "the node never comes", live: settled, pods: []string{pod("11:40:00", "", unscheduled("11:40:00"))},
			events: map[types.UID]string{"p": event("Nominated", "11:40:09", "")}, state: Broken, message: "(for over 10m0s)"},
		{reason: "an autoscaler declines", live: settled, pods: []string{pod("11:59:50", "", unscheduled("11:59:50"))},
			events: map[types.UID]string{"p": event("NotTriggerScaleUp", "11:59:59", "")}, state: Broken, message: noRoom},
		{reason: "a missing claim may yet be made", live: settled, pods: []string{pod("11:59:59", mounts, unscheduled("11:59:59"))},
			claims: map[string]claim{"data": {}}, state: Broken, message: "pod p needs claim data, which is missing"},
		{reason: "a volume that does not mount", live: settled, pods: []string{pod("11:59:00", "", "phase: Pending")},
			events: map[types.UID]string{"p": event("FailedMount", "11:59:09", "secret tls not found")}, state: Progressing, message: "waits for a volume: secret tls not found"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			s := examiner().newScene(parse(t, row.live))
			s.now, s.claims = noon(), row.claims
			if row.newest != "" {
				s.newest = parse(t, row.newest)
			}
			for _, document := range row.pods {
				s.pods = append(s.pods, parseAs[corev1.Pod](t, document))
			}
			for uid, document := range row.events {
				s.events[uid] = parseAs[[]corev1.Event](t, "["+document+"]")
			}
			verdict := s.explain(Judge(manifest.Object{Unstructured: s.live}, s.live))
			assert.Equal(t, row.state, verdict.State, verdict.Message)
			assert.Contains(t, verdict.Message, row.message)
			assert.NotRegexp(t, password+"|a log line|x7k2p|preemption", verdict.Message)
		})
	}
}

func TestWorkloadsThatHelmDoesNotWaitFor(t *testing.T) {
	live := parse(t, workload("StatefulSet", 1, "replicas: 1, updateStrategy: {type: OnDelete}", "replicas: 1"))
	verdict := Judge(manifest.Object{Unstructured: live}, live)
	require.Equal(t, Ready, examiner().Explain(t.Context(), verdict, live).State, "an operation does not wait for it")
	for status, want := range map[string]State{unready("09:00:00"): Ready, unready("11:59:00"): Broken} {
		s := examiner().newScene(live)
		s.now, s.pods = noon(), []corev1.Pod{parseAs[corev1.Pod](t, pod("09:00:00", "", status))}
		assert.Equal(t, want, s.doubt(verdict).State, status)
	}
}

func TestOldPodsAreNotSaidToBeTerminating(t *testing.T) {
	live := parse(t, workload("Deployment", 2, "replicas: 1", "replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1"))
	verdict := Judge(manifest.Object{Unstructured: live}, live)
	assert.Equal(t, []any{Progressing, "Pods still to go: 1"}, []any{verdict.State, verdict.Message})
}

func TestClaims(t *testing.T) {
	const wanted = "volume.kubernetes.io/selected-node: a"
	failed := event("ProvisioningFailed", "11:59:00", "no space")
	for _, row := range []struct {
		reason, created, annotations, phase, events string
		bindsLate                                   bool
		want                                        cause
	}{
		{reason: "bound", phase: "Bound", events: failed, want: cause{state: Ready}},
		{reason: "lost", phase: "Lost", want: cause{state: Broken, text: "without its volume "}},
		{reason: "new", created: "11:59:00", want: cause{state: Progressing, text: "not bound"}},
		{reason: "overdue", want: cause{state: Broken, text: "not bound"}},
		{reason: "its class binds late", bindsLate: true, want: cause{state: Ready, text: "waiting for its first consumer"}},
		{reason: "the class cannot be read", events: event("WaitForFirstConsumer", "11:59:00", ""), want: cause{state: Ready, text: "waiting for its first consumer"}},
		{reason: "its consumer came late", bindsLate: true, annotations: wanted, want: cause{state: Progressing, text: "not bound"}},
		{reason: "a new attempt takes no failure back", bindsLate: true, annotations: wanted, events: failed + "," + event("Provisioning", "11:59:30", ""),
			want: cause{state: Broken, text: "not bound: no space"}},
	} {
		live := parse(t, fmt.Sprintf("{metadata: {creationTimestamp: %s, annotations: {%s}}, status: {phase: %s}}",
			at(cmp.Or(row.created, "09:00:00")), row.annotations, cmp.Or(row.phase, "Pending")))
		s := examiner().newScene(live)
		s.now = noon()
		assert.Equal(t, row.want, s.claimCause(claim{live: live, bindsLate: row.bindsLate, events: parseAs[[]corev1.Event](t, "["+row.events+"]")}), row.reason)
	}
}

func TestWhichPodsBelongToADeployment(t *testing.T) {
	live := parse(t, workload("Deployment", 1, "", ""))
	for _, row := range []struct {
		reason, kind, owner, phase string
		want                       bool
	}{
		{"its own", "ReplicaSet", "web-abc", "Running", true},
		{"another Deployment's name starts alike", "ReplicaSet", "web-worker-abc", "Running", false},
		{"a hook has the same labels", "Job", "web-abc", "Running", false},
		{"evicted and replaced", "ReplicaSet", "web-abc", "Failed", false},
	} {
		candidate := parseAs[corev1.Pod](t, fmt.Sprintf(
			"{metadata: {labels: {pod-template-hash: abc}, ownerReferences: [{kind: %s, name: %s, controller: true}]}, status: {phase: %s}}", row.kind, row.owner, row.phase))
		assert.Equal(t, row.want, belongs(&candidate, live), row.reason)
	}
}

func TestHopeless(t *testing.T) {
	looping := Result{State: Failed, crashLoop: true}
	assert.False(t, IsTerminal([]Result{{State: Broken}, {State: Progressing}}))
	assert.True(t, IsTerminal([]Result{{State: Progressing}, {State: Missing}}))
	assert.True(t, IsTerminal([]Result{{State: Progressing}, {State: Failed}}))
	assert.True(t, IsTerminal([]Result{looping, {State: Ready}}))
	assert.False(t, IsTerminal([]Result{looping, {State: Progressing}}), "what it needs may be starting")
}

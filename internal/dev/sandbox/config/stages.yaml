# What kwok does in place of the kubelet, a volume provisioner and a load balancer.
#
# A node needs no heartbeat, since no node lifecycle controller runs.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-start}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: .status.conditions, operator: DoesNotExist}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions: [{type: Ready, status: "True", reason: KubeletReady, lastTransitionTime: {{ Now | Quote }}}]
---
# pod-run computes a pod's whole status from its outcome (see outcome.go). It uses no clock, so a second
# run changes nothing and kwok skips the write. The resourceVersion stops a stale patch from landing.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
  steps:
    - patch:
        subresource: status
        type: strategic
        template: |
          {{- $annotations := or .metadata.annotations dict }}
          {{- $labels := or .metadata.labels dict }}
          {{- $outcome := or (index $annotations "sandbox.skeg.dev/outcome") (index $labels "sandbox.skeg.dev/outcome") "succeed" }}
          {{- if eq $outcome "hang" }}{{ $outcome = or (index $annotations "sandbox.skeg.dev/released") "hang" }}{{ end }}
          {{- if and (eq $outcome "fail") (ne .spec.restartPolicy "Never") }}{{ $outcome = "crash-loop" }}{{ end }}
          {{- $ready := and (eq $outcome "succeed") (eq .spec.restartPolicy "Always") }}
          {{- $phase := "Running" }}
          {{- if and (eq $outcome "succeed") (not $ready) }}{{ $phase = "Succeeded" }}
          {{- else if eq $outcome "fail" }}{{ $phase = "Failed" }}
          {{- else if eq $outcome "image-pull-failure" }}{{ $phase = "Pending" }}{{ end }}
          {{- $time := Quote .metadata.creationTimestamp }}
          {{- $span := printf "startedAt: %s, finishedAt: %s" $time $time }}
          {{- $running := printf "{running: {startedAt: %s}}" $time }}
          {{- $completed := printf "{terminated: {exitCode: 0, reason: Completed, %s}}" $span }}
          {{- $failed := printf "{terminated: {exitCode: 42, reason: Error, %s}}" $span }}
          metadata:
            resourceVersion: {{ Quote .metadata.resourceVersion }}
          status:
            phase: {{ $phase }}
            observedGeneration: {{ or .metadata.generation 0 }}
            startTime: {{ $time }}
            podIP: {{ or .status.podIP (PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace) }}
            conditions:
              - {type: Initialized, status: "True", lastTransitionTime: {{ $time }}}
              {{- range list "Ready" "ContainersReady" }}
              - type: {{ . }}
                status: {{ if $ready }}"True"{{ else }}"False"{{ end }}
                reason: {{ if $ready }}null{{ else if eq $phase "Succeeded" }}PodCompleted{{ else if eq $phase "Failed" }}PodFailed{{ else }}ContainersNotReady{{ end }}
                lastTransitionTime: {{ $time }}
              {{- end }}
            {{- with .spec.initContainers }}
            initContainerStatuses:
              {{- range . }}
              - name: {{ Quote .name }}
                image: {{ Quote .image }}
                ready: true
                restartCount: 0
                state: {{ if and .restartPolicy (eq $phase "Running") }}{{ $running }}{{ else }}{{ $completed }}{{ end }}
              {{- end }}
            {{- end }}
            containerStatuses:
              {{- range .spec.containers }}
              - name: {{ Quote .name }}
                image: {{ Quote .image }}
                ready: {{ $ready }}
                restartCount: {{ if eq $outcome "crash-loop" }}6{{ else }}0{{ end }}
                {{- if eq $phase "Succeeded" }}
                state: {{ $completed }}
                {{- else if eq $phase "Failed" }}
                state: {{ $failed }}
                {{- else if eq $phase "Pending" }}
                state: {waiting: {reason: ImagePullBackOff, message: {{ printf "Back-off pulling image %q" .image | Quote }}}}
                {{- else if eq $outcome "crash-loop" }}
                state: {waiting: {reason: CrashLoopBackOff, message: {{ printf "back-off 5m0s restarting failed container=%s" .name | Quote }}}}
                lastState: {{ $failed }}
                {{- else }}
                started: true
                state: {{ $running }}
                {{- end }}
              {{- end }}
---
# kwok deletes by name. A pod without a grace period goes by itself, and its name may be in use again already.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: '(.metadata.deletionGracePeriodSeconds // 0) > 0 | tostring', operator: In, values: ["true"]}
  steps:
    # The Job controller may hold its finalizer until the pod has finished.
    - patch:
        subresource: status
        type: strategic
        template: |
          metadata:
            resourceVersion: {{ Quote .metadata.resourceVersion }}
          status:
            phase: {{ if and .metadata.finalizers (ne .status.phase "Succeeded") }}Failed{{ else }}{{ .status.phase }}{{ end }}
    - delete: true
---
# The real binder asks for the volume with this annotation, and binds the claim once the volume exists.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: volume-provision}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolumeClaim}
  selector:
    matchAnnotations: {volume.kubernetes.io/storage-provisioner: sandbox.skeg.dev/volume}
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .spec.volumeName, operator: DoesNotExist}
  steps:
    - apply:
        template: |
          apiVersion: v1
          kind: PersistentVolume
          metadata:
            name: pvc-{{ .metadata.uid }}
            annotations: {pv.kubernetes.io/provisioned-by: sandbox.skeg.dev/volume}
          spec:
            csi: {driver: sandbox.skeg.dev, volumeHandle: {{ Quote .metadata.uid }}}
            accessModes: {{ toJson .spec.accessModes }}
            capacity: {storage: {{ Quote .spec.resources.requests.storage }}}
            volumeMode: {{ .spec.volumeMode }}
            storageClassName: {{ Quote (or .spec.storageClassName "") }}
            persistentVolumeReclaimPolicy: Delete
            claimRef: {namespace: {{ Quote .metadata.namespace }}, name: {{ Quote .metadata.name }}, uid: {{ Quote .metadata.uid }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: volume-reclaim}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolume}
  selector:
    matchAnnotations: {pv.kubernetes.io/provisioned-by: sandbox.skeg.dev/volume}
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Released]}
      - jq: {key: .spec.persistentVolumeReclaimPolicy, operator: In, values: [Delete]}
  steps:
    - delete: true
---
# The address is from a range reserved for documentation. A Service with a loadBalancerClass gets none.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: load-balancer}
spec:
  resourceRef: {apiGroup: v1, kind: Service}
  selector:
    matchExpressions:
      - jq: {key: .spec.type, operator: In, values: [LoadBalancer]}
      - jq: {key: .spec.loadBalancerClass, operator: DoesNotExist}
      - jq: {key: .status.loadBalancer.ingress, operator: DoesNotExist}
  steps:
    - patch:
        subresource: status
        root: status
        type: merge
        template: |
          loadBalancer: {ingress: [{ip: 192.0.2.1}]}

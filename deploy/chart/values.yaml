# The operator's image. Required: none is published. `make image IMAGE=registry.example.com/skeg:TAG` builds and pushes one.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Any flag of `skeg operator`, by its name. A list repeats the flag. The chart follows these:
#   allow-namespace          grants rights in that namespace only, and none cluster-wide
#   default-service-account  lets namespace admins and editors manage HelmReleases
#   operator-namespace       is where Leases and global values are kept (default: the release's namespace)
#   listen, cache-dir        set the container's port and the cache's mount
flags:
  leader-elect: true

# Base values for all releases. They go into a ConfigMap, so keep secrets in a Secret named in flags.global-values.
globalValues: {}

crds:
  # Install and upgrade the HelmRelease CRD and its admission policy. They stay when the release is removed.
  # Turn this off for a second operator in a cluster, or if you may not write them.
  install: true

rbac:
  create: true
  # The ClusterRole with which the operator installs charts.
  # Default: cluster-admin; with flags.allow-namespace, admin in that namespace.
  clusterRole: ""
  # In cluster-wide tenant mode, add HelmReleases to the roles admin, edit and view.
  aggregate: true
  # In tenant mode, let a HelmRelease that names no account be written without the verb escalate.
  # Turn this off while pods that are not yet in tenant mode are being replaced.
  admitTenants: true

serviceAccount:
  create: true
  # Default: the release's name.
  name: ""
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

# These name no user or group, so that OpenShift can choose them. Elsewhere the image's 65532 applies.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# A PodDisruptionBudget that lets one replica go at a time. It needs more than one replica.
disruptionBudget: true

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# Default: prefer different nodes.
topologySpreadConstraints: []
env: []
volumes: []
volumeMounts: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for those three, such as the one by which your Prometheus selects them.
  labels: {}

# What the Flux Helm Operator had mounted. All need flags.legacy-apis.
legacy:
  tiller:
    # A Secret with the client's tls.crt and tls.key. Turns TLS on.
    clientSecret: ""
    # The CA that signed Tiller's certificate, as PEM. Turns verification on.
    ca: ""
    # The name in Tiller's certificate, if it is not the one that is dialled.
    hostname: ""
  git:
    # A Secret with the SSH private key under the key identity.
    keySecret: ""
    # The text of a known_hosts file.
    knownHosts: ""
  # A Secret with Helm's repository credentials under the key repositories.yaml.
  repositoriesSecret: ""

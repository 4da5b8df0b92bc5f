{{/* Names are unique in the cluster, since several operators may run in it. */}}
{{- define "skeg.rbacName" -}}
skeg:{{ .root.Release.Namespace }}:{{ .root.Release.Name }}:{{ .purpose }}
{{- end }}

{{/*
Grants rights in a namespace, or cluster-wide if that is "". Takes root, purpose and namespace; either rules as
YAML or the name of a clusterRole; and optionally a name, and a group or user to get them in place of the operator.
*/}}
{{- define "skeg.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := .name | default (include "skeg.rbacName" .) }}
{{- $metadata := include "skeg.metadata" (dict "root" .root "name" $name "namespace" .namespace) }}
{{- with .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- trim . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ empty .clusterRole | ternary $kind "ClusterRole" }}
  name: {{ .clusterRole | default $name | quote }}
subjects:
  {{- if .group }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote .group }}}
  {{- else if .user }}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ quote .user }}}
  {{- else }}
  - {kind: ServiceAccount, namespace: {{ quote .root.Release.Namespace }}, name: {{ include "skeg.serviceAccount" .root | quote }}}
  {{- end }}
{{- end }}

{{/* In the operator's own namespace. A create cannot be limited by name. */}}
{{- define "skeg.rules.home" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [skeg-settings]
  verbs: [update]
{{- $kinds := list }}
{{- range get . "global-values" | default list }}
  {{- $kinds = append $kinds (splitList "/" . | first | lower | printf "%ss") }}
{{- end }}
{{- with $kinds }}
- apiGroups: [""]
  resources: {{ uniq . | toJson }}
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* Where it serves HelmReleases. */}}
{{- define "skeg.rules.serve" }}
- apiGroups: {{ get . "legacy-apis" | empty | ternary "[skeg.dev]" "[skeg.dev, helm.fluxcd.io, flux.weave.works]" }}
  resources: [helmreleases, helmreleases/status]
  verbs: [get, list, watch, update, patch]
{{- /* For a HelmRelease in a chart that it installs as itself. This gives it no more than it has. */}}
- apiGroups: {{ get . "legacy-apis" | empty | ternary "[skeg.dev]" "[skeg.dev, helm.fluxcd.io, flux.weave.works]" }}
  resources: [helmreleases]
  verbs: [escalate]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ get . "allow-namespace" | empty | ternary "clusterroles" "roles" }}]
  resourceNames: ["skeg:admission"]
  verbs: [get]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- /* To see that no other controller still manages a release that it would take over. */}}
- apiGroups: [helm.toolkit.fluxcd.io, helm.fluxcd.io, flux.weave.works]
  resources: [helmreleases]
  verbs: [get]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list]
{{- if not (get . "allow-namespace") }}
- apiGroups: [apiextensions.k8s.io, apiregistration.k8s.io]
  resources: [customresourcedefinitions, apiservices]
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* How the operator runs, for the admission policy. The verbs allow nothing. */}}
{{- define "skeg.rules.admission" }}
{{- $flags := include "skeg.flags" . | fromJson }}
- apiGroups: [skeg.dev]
  resources: [helmreleases]
  resourceNames: [{{ print .Release.Namespace ":" (include "skeg.serviceAccount" .) | quote }}]
  verbs: [operator-account]
{{- if and (get $flags "default-service-account") .Values.rbac.admitTenants }}
- apiGroups: [skeg.dev]
  resources: [helmreleases]
  verbs: [tenant-mode]
- apiGroups: [skeg.dev]
  resources: [helmreleases]
  resourceNames: [{{ get $flags "operator-namespace" | quote }}]
  verbs: [operator-namespace]
{{- end }}
{{- if get $flags "legacy-apis" }}
- apiGroups: [helm.fluxcd.io, flux.weave.works]
  resources: [helmreleases]
  verbs: [serve]
{{- end }}
{{- end }}

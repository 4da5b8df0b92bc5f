{{- if .Values.rbac.create }}
{{- $flags := include "skeg.flags" . | fromJson }}
{{- $home := get $flags "operator-namespace" }}
{{- $served := get $flags "allow-namespace" }}
{{- $role := .Values.rbac.clusterRole | default (empty $served | ternary "cluster-admin" "admin") }}

{{- include "skeg.grant" (dict "root" . "purpose" "home" "namespace" $home "rules" (include "skeg.rules.home" $flags)) }}
{{- include "skeg.grant" (dict "root" . "purpose" "serve" "namespace" $served "rules" (include "skeg.rules.serve" $flags)) }}

{{- $policy := dict "root" . "name" "skeg:admission" "namespace" $served "user" "system:serviceaccount:skeg-admission:policy" }}
{{- include "skeg.grant" (set $policy "rules" (include "skeg.rules.admission" .)) }}

{{- /* The binding is named after its role, because a roleRef cannot be changed. */}}
{{- include "skeg.grant" (dict "root" . "purpose" (print "as-" $role) "namespace" $served "clusterRole" $role) }}

{{- /* The CLI reads the settings, so that everybody's plans agree with the operator's. */}}
{{- $settings := `- {apiGroups: [""], resources: [configmaps], resourceNames: [skeg-settings], verbs: [get]}` }}
{{- include "skeg.grant" (dict "root" . "purpose" "settings" "namespace" $home "rules" $settings "group" "system:authenticated") }}

{{- $helm2 := get $flags "enabled-helm-versions" | default (list "v2") | join "," | contains "v2" }}
{{- if and (get $flags "legacy-apis") $helm2 $served (not (and (get $flags "tiller-ip") (get $flags "tiller-port"))) }}
{{- $tiller := `- {apiGroups: [""], resources: [services], resourceNames: [tiller-deploy], verbs: [get]}` }}
{{- include "skeg.grant" (dict "root" . "purpose" "tiller" "namespace" (get $flags "tiller-namespace" | default "kube-system") "rules" $tiller) }}
{{- end }}

{{- /* Never with escalate. Outside tenant mode an editor could still delete the releases that act as the operator. */}}
{{- if and .Values.rbac.aggregate (get $flags "default-service-account") (not $served) }}
{{- range $to, $verbs := dict "edit" "[create, update, patch, delete, deletecollection]" "view" "[get, list, watch]" }}
{{- $name := include "skeg.rbacName" (dict "root" $ "purpose" $to) }}
{{- $labels := dict (print "rbac.authorization.k8s.io/aggregate-to-" $to) "true" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "skeg.metadata" (dict "root" $ "name" $name "namespace" "" "labels" $labels) }}
rules:
  - {apiGroups: [skeg.dev], resources: [helmreleases], verbs: {{ $verbs }}}
{{- end }}
{{- end }}
{{- end }}

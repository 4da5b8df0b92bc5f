{{- define "skeg.selector" -}}
app.kubernetes.io/name: skeg
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes root, name, and optionally namespace ("" for none), labels and annotations. */}}
{{- define "skeg.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- merge (include "skeg.selector" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "skeg.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{/* The operator's flags as JSON: those that other values imply, overridden by .Values.flags. */}}
{{- define "skeg.flags" -}}
{{- $flags := dict "operator-namespace" .Release.Namespace "listen" ":3030" "cache-dir" "/var/cache/skeg" }}
{{- with .Values.legacy.tiller }}
  {{- if .clientSecret }}
    {{- $_ := set $flags "tiller-tls-enable" true }}
  {{- end }}
  {{- if .ca }}
    {{- $_ := set $flags "tiller-tls-verify" true }}
    {{- $_ := set $flags "tiller-tls-ca-cert-path" "/etc/fluxd/helm-ca/ca.crt" }}
  {{- end }}
  {{- with .hostname }}
    {{- $_ := set $flags "tiller-tls-hostname" . }}
  {{- end }}
{{- end }}
{{- range $name, $value := .Values.flags }}
  {{- if not (kindIs "invalid" $value) }}
    {{- $_ := set $flags $name $value }}
  {{- end }}
{{- end }}
{{- if .Values.globalValues }}
  {{- $own := printf "configmap/%s-global-values" .Release.Name }}
  {{- $_ := set $flags "global-values" (prepend (get $flags "global-values" | default list) $own) }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* Not empty if replicas agree among themselves who works on a release. */}}
{{- define "skeg.elects" -}}
{{- $flags := include "skeg.flags" . | fromJson }}
{{- if or (get $flags "leader-elect") (gt (get $flags "shards" | int) 1) }}true{{ end }}
{{- end }}

{{/* What the schema cannot check, or cannot explain. */}}
{{- define "skeg.validate" -}}
{{- $flags := include "skeg.flags" . | fromJson }}
{{- $legacy := .Values.legacy }}
{{- if not .Values.image }}
  {{- fail "image is not set, and none is published; push one with `make image IMAGE=registry.example.com/skeg:TAG`, and give it as the value image" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not (include "skeg.elects" .)) }}
  {{- fail "several replicas would work on the same releases; set flags.leader-elect to true, or replicas to 1" }}
{{- end }}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
  {{- fail "serviceAccount.create is false; give the existing account as serviceAccount.name" }}
{{- end }}
{{- $mounts := or $legacy.tiller.clientSecret $legacy.tiller.ca $legacy.tiller.hostname $legacy.git.keySecret $legacy.git.knownHosts $legacy.repositoriesSecret }}
{{- if and $mounts (not (get $flags "legacy-apis")) }}
  {{- fail "the values under legacy serve only the Flux Helm Operator's resources; set flags.legacy-apis to true, or remove them" }}
{{- end }}
{{- if and (or $legacy.tiller.ca $legacy.tiller.hostname) (not $legacy.tiller.clientSecret) }}
  {{- fail "TLS to Tiller needs a client certificate; name its Secret in legacy.tiller.clientSecret" }}
{{- end }}
{{- if and $legacy.tiller.clientSecret (not (hasKey $flags "tiller-tls-verify")) }}
  {{- fail "Tiller's certificate would not be checked; give its CA as legacy.tiller.ca, or accept that by setting flags.tiller-tls-verify to false" }}
{{- end }}
{{- if and $legacy.tiller.ca (not (contains "-----BEGIN CERTIFICATE-----" $legacy.tiller.ca)) }}
  {{- fail "legacy.tiller.ca holds no certificate; give the PEM text itself, not a path, a name or base64" }}
{{- end }}
{{- end }}

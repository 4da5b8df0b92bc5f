{{- $flags := include "skeg.flags" . | fromJson }}
{{- /* The operator fills this in. It is the release's so that it goes with the operator, and the CLI stops following it. */}}
---
apiVersion: v1
kind: ConfigMap
{{ include "skeg.metadata" (dict "root" . "name" "skeg-settings" "namespace" (get $flags "operator-namespace")) }}
{{- with .Values.globalValues }}
---
apiVersion: v1
kind: ConfigMap
{{ include "skeg.metadata" (dict "root" $ "name" (print $.Release.Name "-global-values") "namespace" (get $flags "operator-namespace")) }}
data:
  {{- dict "values.yaml" (toYaml . | printf "%s\n") | toYaml | nindent 2 }}
{{- end }}
{{- if or .Values.legacy.tiller.ca .Values.legacy.git.knownHosts }}
---
apiVersion: v1
kind: ConfigMap
{{ include "skeg.metadata" (dict "root" . "name" (print .Release.Name "-legacy")) }}
data:
  {{- with .Values.legacy.tiller.ca }}
  ca.crt: {{ toJson . }}
  {{- end }}
  {{- with .Values.legacy.git.knownHosts }}
  known_hosts: {{ toJson . }}
  {{- end }}
{{- end }}

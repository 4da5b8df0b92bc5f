{{- /* It stays with the CRD: a HelmRelease that is written while no operator runs would act as the next one. */}}
{{- if .Values.crds.install }}
{{- range .Files.Get "files/admission-policy.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

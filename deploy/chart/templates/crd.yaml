{{- /* A template and not in crds/, which helm never upgrades. */}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{ toYaml $crd }}
{{- end }}

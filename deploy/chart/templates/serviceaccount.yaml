{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "skeg.metadata" (dict "root" . "name" (include "skeg.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- end }}

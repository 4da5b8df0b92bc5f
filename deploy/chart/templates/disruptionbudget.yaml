{{- if and .Values.disruptionBudget (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "skeg.metadata" (dict "root" . "name" .Release.Name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "skeg.selector" . | nindent 6 }}
{{- end }}

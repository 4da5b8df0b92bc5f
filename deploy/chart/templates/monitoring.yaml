{{- $labels := .Values.monitoring.labels | default dict }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "skeg.metadata" (dict "root" . "name" .Release.Name "labels" $labels) }}
spec:
  selector:
    matchLabels:
      {{- include "skeg.selector" . | nindent 6 }}
  endpoints:
    - port: http
      # Or the pod's namespace would replace each release's.
      honorLabels: true
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "skeg.metadata" (dict "root" . "name" .Release.Name "labels" $labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "skeg.metadata" (dict "root" . "name" (print .Release.Name "-dashboard") "labels" (merge (dict) $labels (dict "grafana_dashboard" "1"))) }}
data:
  skeg.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}

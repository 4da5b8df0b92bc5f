apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  cluster: {{ .Values.global.cluster | quote }}
  host: {{ printf "%s.%s" .Release.Name .Values.global.domain | quote }}
  index.html: {{ printf "%s from %s" .Values.message .Values.global.cluster | quote }}

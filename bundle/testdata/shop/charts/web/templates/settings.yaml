apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "web.name" . }}
data:
  replicas: {{ .Values.replicas | quote }}
  colour: {{ .Values.colour }}

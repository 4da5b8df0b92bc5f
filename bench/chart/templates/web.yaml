{{- range $copy := until (int .Values.copies) }}
{{- $name := printf "%s-%d" $.Release.Name $copy }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "web.labels" $ | nindent 4 }}
spec:
  selector: {app: {{ $name }}}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "web.labels" $ | nindent 4 }}
spec:
  replicas: 0
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      containers:
        - name: web
          image: {{ $.Values.image }}
          env: [{name: NOTE, value: {{ $.Values.note | quote }}}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources: {{- toYaml $.Values.resources | nindent 12 }}
{{- end }}

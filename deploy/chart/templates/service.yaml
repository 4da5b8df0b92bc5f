apiVersion: v1
kind: Service
{{ include "skeg.metadata" (dict "root" . "name" .Release.Name) }}
spec:
  selector:
    {{- include "skeg.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 3030, targetPort: http}

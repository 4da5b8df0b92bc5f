apiVersion: v1
kind: ConfigMap
metadata:
  name: converted
data:
  time: "{{ .Release.Time.Seconds }}"

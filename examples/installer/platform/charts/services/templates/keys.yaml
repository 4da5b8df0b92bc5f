apiVersion: v1
kind: Secret
metadata:
  name: master-key
data:
  key: {{ .Values.masterKey | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keys
spec:
  selector:
    matchLabels: {app: keys}
  template:
    metadata:
      labels: {app: keys}
    spec:
      containers:
        - name: main
          image: example.com/platform/keys:{{ .Chart.Version }}
          envFrom:
            - secretRef: {name: master-key}

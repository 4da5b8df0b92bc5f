apiVersion: apps/v1
kind: Deployment
metadata:
  name: autoscaler
spec:
  selector:
    matchLabels: {app: autoscaler}
  template:
    metadata:
      labels: {app: autoscaler}
    spec:
      containers:
        - name: main
          image: example.com/platform/autoscaler:{{ .Chart.Version }}
          args: ["--provider={{ .Values.provider }}"]

apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloud-controller
spec:
  selector:
    matchLabels: {app: cloud-controller}
  template:
    metadata:
      labels: {app: cloud-controller}
    spec:
      containers:
        - name: main
          image: example.com/platform/cloud-controller-{{ .Values.provider }}:{{ .Chart.Version }}

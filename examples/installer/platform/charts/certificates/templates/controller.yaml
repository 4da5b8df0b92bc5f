apiVersion: apps/v1
kind: Deployment
metadata:
  name: certificates
spec:
  selector:
    matchLabels: {app: certificates}
  template:
    metadata:
      labels: {app: certificates}
    spec:
      containers:
        - name: main
          image: example.com/platform/certificates:{{ .Chart.Version }}

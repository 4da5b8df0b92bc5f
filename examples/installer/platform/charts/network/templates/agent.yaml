apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: network
spec:
  selector:
    matchLabels: {app: network}
  template:
    metadata:
      labels: {app: network}
    spec:
      containers:
        - name: main
          image: example.com/platform/network:{{ .Chart.Version }}
          args: {{- include "network.args" . | nindent 12 }}

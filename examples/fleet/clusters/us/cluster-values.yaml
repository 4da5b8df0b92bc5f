apiVersion: v1
kind: Secret
metadata:
  name: cluster-values
  namespace: skeg-system
stringData:
  values.yaml: |
    global:
      cluster: us-prod-1
      domain: us.example.com
    replicas: 3

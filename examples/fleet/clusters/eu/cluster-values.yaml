apiVersion: v1
kind: Secret
metadata:
  name: cluster-values
  namespace: skeg-system
stringData:
  values.yaml: |
    global:
      cluster: eu-prod-1
      domain: eu.example.com
    replicas: 2

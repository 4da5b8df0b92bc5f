apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: web}
spec:
  chart: {path: charts/web}
  valuesFrom: [{fileRef: {path: web.values.yaml}}]
  failurePolicy: Rollback
---
apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: admin, namespace: office}
spec:
  chart: {path: charts/web}
  dependsOn: [{name: web, namespace: default}]
  wait: None
  values: {replicas: 2}

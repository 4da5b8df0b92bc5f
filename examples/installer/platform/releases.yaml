apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: network}
spec:
  chart: {path: charts/network}
  failurePolicy: Rollback
---
apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: certificates}
spec:
  chart: {path: charts/certificates}
  dependsOn: [{name: network}]
  failurePolicy: Rollback
---
apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: services}
spec:
  chart: {path: charts/services}
  dependsOn: [{name: certificates}]
  failurePolicy: Rollback
---
apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: autoscaler}
spec:
  chart: {path: charts/autoscaler}
  dependsOn: [{name: services}]
  wait: None # nothing comes after it, and it may need nodes that it has yet to ask for
  failurePolicy: Rollback

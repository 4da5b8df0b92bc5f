apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: web, namespace: stored-v1}
spec:
  chart: {path: ./web}
  globalValues: Ignore
  values: {colour: green}
  commonMetadata: {labels: {team: shop}}

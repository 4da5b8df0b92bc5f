apiVersion: skeg.dev/v1
kind: HelmRelease
metadata: {name: converted, namespace: stored-v1}
spec:
  chart: {path: ./converted}
  globalValues: Ignore

apiVersion: skeg.dev/v1
kind: HelmRelease
metadata:
  name: privacy
  namespace: shop
spec:
  chart:
    name: site
    version: 0.1.0
  values:
    message: Privacy notice
    replicas: 1

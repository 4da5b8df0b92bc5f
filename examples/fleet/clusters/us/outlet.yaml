apiVersion: skeg.dev/v1
kind: HelmRelease
metadata:
  name: outlet
  namespace: shop
spec:
  chart:
    name: site
    version: 0.1.0
  values:
    message: Last season at half price

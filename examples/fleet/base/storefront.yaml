apiVersion: skeg.dev/v1
kind: HelmRelease
metadata:
  name: storefront
  namespace: shop
spec:
  chart:
    name: site
    version: 0.1.0
  values:
    message: Welcome to the shop

apiVersion: skeg.dev/v1
kind: HelmRelease
metadata:
  name: guestbook
  namespace: default
spec:
  chart:
    repository: https://charts.example.com
    name: guestbook
    version: ^1.0.0

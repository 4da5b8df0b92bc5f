apiVersion: skeg.dev/v1
kind: Bundle
metadata: {name: shop}
spec:
  secretInputs:
    - name: password
      targets: [{release: web, path: auth.password}]
  profiles:
    large:
      description: For busy days
      releases:
        web: {values: {replicas: 5}}
    readonly:
      releases:
        admin: {omit: true}

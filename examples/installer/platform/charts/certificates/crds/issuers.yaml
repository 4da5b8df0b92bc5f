apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: issuers.platform.example.com
spec:
  group: platform.example.com
  scope: Namespaced
  names: {kind: Issuer, plural: issuers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                commonName: {type: string}

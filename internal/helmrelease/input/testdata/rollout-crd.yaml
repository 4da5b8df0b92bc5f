# A kind that skeg does not have, with keywords and rules that the HelmRelease does not use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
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
              x-kubernetes-validations:
                - {rule: self.min + 1 <= self.max, message: max must exceed min}
                - {rule: self.max >= oldSelf.max, message: max may only grow}
                - {rule: oldSelf.hasValue() || !has(self.resume), optionalOldSelf: true, message: a new rollout cannot resume}
              properties:
                min: {type: integer, default: 1}
                max: {type: integer, default: 10, multipleOf: 2}
                resume: {type: boolean}
                surge: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                notBefore:
                  type: string
                  format: date-time
                  x-kubernetes-validations: [{rule: self.getFullYear() >= 2000}]
                weights: {type: object, additionalProperties: {type: integer, maximum: 100}}
                stages:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    oneOf: [{required: [cluster]}, {required: [selector]}]
                    properties:
                      name: {type: string}
                      cluster: {type: string}
                      selector: {type: string}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.flux.weave.works
spec:
  group: flux.weave.works
  scope: Namespaced
  names:
    kind: HelmRelease
    listKind: HelmReleaseList
    plural: helmreleases
    singular: helmrelease
    shortNames: [hr]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: A Helm release as the Flux Helm Operator declared it. skeg serves it with --legacy-apis.
          required: [spec]
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              description: The declared release.
              required: [chart]
              properties:
                chart:
                  type: object
                  description: Either git and path, or repository, name and version.
                  anyOf:
                    - required: [git, path]
                    - required: [repository, name, version]
                  properties:
                    git:
                      type: string
                      description: URL of a git repository.
                    ref:
                      type: string
                      description: Branch, tag or commit. By default master.
                    path:
                      type: string
                      description: The chart's folder in the repository.
                    skipDepUpdate:
                      type: boolean
                      description: Use only the subcharts in charts/.
                    repository:
                      type: string
                      description: URL of a chart repository.
                    name:
                      type: string
                      description: Name of the chart.
                    version:
                      type: string
                      description: A version or a semver range.
                    chartPullSecret:
                      type: object
                      description: Has no effect.
                      required: [name]
                      properties:
                        name:
                          type: string
                          description: Name of the object.
                releaseName:
                  type: string
                  description: By default NAMESPACE-NAME.
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                values:
                  type: object
                  description: Values that win over all others.
                  x-kubernetes-preserve-unknown-fields: true
                valueFileSecrets:
                  type: array
                  description: Secrets whose values.yaml lies under valuesFrom.
                  items:
                    type: object
                    description: A Secret.
                    required: [name]
                    properties:
                      name:
                        type: string
                        description: Name of the object.
                valuesFrom:
                  type: array
                  description: Documents of values. Later ones win.
                  items:
                    type: object
                    description: One source.
                    properties:
                      configMapKeyRef:
                        type: object
                        description: A key of a ConfigMap.
                        required: [name]
                        properties:
                          name:
                            type: string
                            description: Name of the object.
                          key:
                            type: string
                            description: By default values.yaml.
                          optional:
                            type: boolean
                            description: Skip it when it is missing or is not YAML.
                      secretKeyRef:
                        type: object
                        description: A key of a Secret.
                        required: [name]
                        properties:
                          name:
                            type: string
                            description: Name of the object.
                          key:
                            type: string
                            description: By default values.yaml.
                          optional:
                            type: boolean
                            description: Skip it when it is missing or is not YAML.
                      externalSourceRef:
                        type: object
                        description: A document on the web.
                        required: [url]
                        properties:
                          url:
                            type: string
                            description: An http or https URL.
                          optional:
                            type: boolean
                            description: Skip it when it cannot be read.
                      chartFileRef:
                        type: object
                        description: A file beside the chart.
                        required: [path]
                        properties:
                          path:
                            type: string
                            description: Path from the chart's folder.
                          optional:
                            type: boolean
                            description: Skip it when it cannot be read.
                timeout:
                  type: integer
                  format: int64
                  description: Seconds for each wait. By default 300.
                resetValues:
                  type: boolean
                  description: False keeps the release's values when none are declared.
                forceUpgrade:
                  type: boolean
                  description: Recreate an object that cannot be updated.
                rollback:
                  type: object
                  description: What follows a failed upgrade.
                  properties:
                    enable:
                      type: boolean
                      description: Roll back.
                    force:
                      type: boolean
                      description: As forceUpgrade.
                    recreate:
                      type: boolean
                      description: On Helm 2, restart the pods.
                    disableHooks:
                      type: boolean
                      description: Run no rollback hooks.
                    timeout:
                      type: integer
                      format: int64
                      description: Seconds for each wait. By default 300.
                    wait:
                      type: boolean
                      description: Wait until the objects are ready.
            status:
              type: object
              description: What the operator last saw.
              properties:
                releaseName:
                  type: string
                  description: Name of the release.
                releaseStatus:
                  type: string
                  description: Status of Helm's latest revision.
                observedGeneration:
                  type: integer
                  format: int64
                  description: The generation that was last attempted.
                revision:
                  type: string
                  description: The commit or chart version last released.
                valuesChecksum:
                  type: string
                  description: SHA-256 of the values last released.
                conditions:
                  type: array
                  description: Aspects of the release.
                  items:
                    type: object
                    description: One aspect of the release.
                    required: [type, status]
                    properties:
                      type:
                        type: string
                        description: The aspect.
                        enum: [ChartFetched, Released, RolledBack]
                      status:
                        type: string
                        description: Whether it holds.
                        enum: ['True', 'False', Unknown]
                      reason:
                        type: string
                        description: The cause in one word.
                      message:
                        type: string
                        description: The cause in full.
                      lastUpdateTime:
                        type: string
                        format: date-time
                        nullable: true
                        description: When the condition last changed.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        nullable: true
                        description: When its status last changed.

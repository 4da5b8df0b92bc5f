apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.fluxcd.io
spec:
  group: helm.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmRelease
    listKind: HelmReleaseList
    plural: helmreleases
    singular: helmrelease
    shortNames: [hr, hrs]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Release
          type: string
          jsonPath: .status.releaseName
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: ReleaseStatus
          type: string
          jsonPath: .status.releaseStatus
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Released")].message'
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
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
                  properties:
                    git:
                      type: string
                      description: URL of a git repository.
                    ref:
                      type: string
                      description: Branch, tag or commit. By default the operator's --git-default-ref.
                    path:
                      type: string
                      description: The chart's folder in the repository.
                    skipDepUpdate:
                      type: boolean
                      description: Use only the subcharts in charts/.
                    secretRef:
                      type: object
                      description: A Secret with username and password, for git over HTTPS.
                      required: [name]
                      properties:
                        name:
                          type: string
                          description: Name of the object.
                        namespace:
                          type: string
                          description: Namespace of the object. By default the HelmRelease's.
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
                  description: By default NAMESPACE-NAME, or NAMESPACE-TARGET-NAME with another targetNamespace.
                targetNamespace:
                  type: string
                  description: Receives the objects and Helm 3's records. By default the HelmRelease's namespace.
                helmVersion:
                  type: string
                  description: v2 goes through Tiller. By default the first of the operator's --enabled-helm-versions.
                  enum: [v2, v3]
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
                          namespace:
                            type: string
                            description: Namespace of the object. By default the HelmRelease's.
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
                          namespace:
                            type: string
                            description: Namespace of the object. By default the HelmRelease's.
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
                  description: False lays the declared values over the release's. By default true.
                forceUpgrade:
                  type: boolean
                  description: On Helm 2, recreate an object that cannot be updated.
                wait:
                  type: boolean
                  description: Wait until the objects are ready. By default only with rollback.enable or test.enable.
                maxHistory:
                  type: integer
                  format: int32
                  description: Revisions to keep on Helm 3; 0 keeps all. By default 10.
                skipCRDs:
                  type: boolean
                  description: Leave out the chart's crds/ folder.
                disableOpenAPIValidation:
                  type: boolean
                  description: Has no effect.
                rollback:
                  type: object
                  description: What follows a failed upgrade.
                  properties:
                    enable:
                      type: boolean
                      description: Roll back.
                    retry:
                      type: boolean
                      description: Try the upgrade again afterwards.
                    maxRetries:
                      type: integer
                      format: int64
                      description: How often; 0 is without end. By default 5.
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
                test:
                  type: object
                  description: The chart's tests.
                  properties:
                    enable:
                      type: boolean
                      description: Run them after each install and upgrade.
                    ignoreFailures:
                      type: boolean
                      description: Keep a release whose tests fail.
                    timeout:
                      type: integer
                      format: int64
                      description: Seconds for each test. By default 300.
                    cleanup:
                      type: boolean
                      description: On Helm 2, delete their pods. By default true.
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
                lastAttemptedRevision:
                  type: string
                  description: The commit or chart version last attempted.
                rollbackCount:
                  type: integer
                  format: int64
                  description: Rollbacks since the last release that succeeded.
                phase:
                  type: string
                  description: The latest step.
                  enum: [ChartFetched, ChartFetchFailed, Installing, Upgrading, Deployed, DeployFailed, Testing, TestFailed, Tested, Succeeded, Failed, RollingBack, RolledBack, RollbackFailed]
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
                        enum: [ChartFetched, Deployed, Released, RolledBack, Tested]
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

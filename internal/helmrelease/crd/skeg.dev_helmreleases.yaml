---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: helmreleases.skeg.dev
spec:
  group: skeg.dev
  names:
    kind: HelmRelease
    listKind: HelmReleaseList
    plural: helmreleases
    shortNames:
    - shr
    singular: helmrelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.chart.name
      name: Chart
      type: string
    - jsonPath: .status.chart.version
      name: Version
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: 'HelmRelease declares a Helm release: a chart, its values, and
          how to keep it installed.'
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is the declared state of the release.
            properties:
              adopt:
                description: |-
                  Adopt says which existing objects the release may take: None (default), Unowned,
                  or Any, which also takes from another release, Flux or Argo CD.
                enum:
                - None
                - Unowned
                - Any
                type: string
              allowDataLoss:
                description: |-
                  AllowDataLoss names the claims, volumes, namespaces and CRDs that may be deleted although data goes with them.
                  For a claim it also lets its workload start on an empty volume.
                  For a Secret or ConfigMap it lets a generated password in it be replaced.
                  For a CRD it also allows a schema that drops fields from stored objects.
                items:
                  description: DataReference names an object whose deletion loses
                    stored data.
                  properties:
                    kind:
                      description: Kind of the object.
                      enum:
                      - PersistentVolumeClaim
                      - PersistentVolume
                      - Namespace
                      - CustomResourceDefinition
                      - Secret
                      - ConfigMap
                      type: string
                    name:
                      description: Name of the object.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              chart:
                description: Chart says where the chart comes from.
                properties:
                  digest:
                    description: Digest pins the chart. A chart with another digest
                      is refused. status.chart.digest shows the value to use.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  git:
                    description: 'Git is the URL of a git repository: https, ssh (scp
                      style too) or git://.'
                    maxLength: 2048
                    minLength: 1
                    type: string
                  name:
                    description: Name of the chart in the repository.
                    maxLength: 250
                    minLength: 1
                    type: string
                  path:
                    description: |-
                      Path is the chart's folder in the git repository. Without git it is a folder or .tgz beside the file
                      that declares the release, which works in the CLI and the library only.
                    maxLength: 4096
                    minLength: 1
                    type: string
                  plainHTTP:
                    description: PlainHTTP reaches OCI registries without TLS.
                    type: boolean
                  ref:
                    description: 'Ref is a branch, tag, commit or semver range of
                      tags. Default: the remote''s HEAD.'
                    maxLength: 256
                    type: string
                  repository:
                    description: Repository is the URL of a chart repository (http
                      or https), or of an OCI registry path (oci://).
                    maxLength: 2048
                    pattern: ^(https?|oci)://.+
                    type: string
                  secretRef:
                    description: SecretRef names a Secret with credentials for the
                      source.
                    properties:
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  skipDependencyUpdate:
                    description: |-
                      SkipDependencyUpdate uses only the subcharts in charts/. Without it, a chart from git or a folder
                      gets the missing ones fetched, and its file:// dependencies from their folders.
                    type: boolean
                  verify:
                    description: Verify refuses a chart that is not signed by one
                      of the given keys.
                    properties:
                      provider:
                        description: Provider is Provenance for Helm's .prov files,
                          or Cosign for signatures in an OCI registry.
                        enum:
                        - Cosign
                        - Provenance
                        type: string
                      secretRef:
                        description: SecretRef names a Secret whose entries are the
                          trusted public keys.
                        properties:
                          name:
                            description: Name of the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - provider
                    - secretRef
                    type: object
                  version:
                    description: 'Version is an exact version or a semver range. Default:
                      the newest stable version.'
                    maxLength: 256
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set repository, git or path
                  rule: has(self.repository) || has(self.git) || has(self.path)
                - message: repository excludes git and path
                  rule: '!has(self.repository) || !(has(self.git) || has(self.path))'
                - message: repository and name go together
                  rule: has(self.repository) == has(self.name)
                - message: version and verify need repository
                  rule: has(self.repository) || !(has(self.version) || has(self.verify))
                - message: ref needs git
                  rule: has(self.git) || !has(self.ref)
              commonMetadata:
                description: CommonMetadata is added to every rendered object, hooks
                  included. Selectors and pod templates are left alone.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add.
                    type: object
                type: object
              crds:
                description: |-
                  CRDs says what happens to the chart's crds/ folder: Upgrade (default) creates and updates its objects,
                  Create only creates the missing ones, Skip leaves it out. They are never deleted.
                enum:
                - Upgrade
                - Create
                - Skip
                type: string
              createNamespace:
                description: CreateNamespace creates the target namespace if it is
                  missing. Uninstalling leaves it.
                type: boolean
              decryption:
                description: Decryption gives the keys for SOPS-encrypted entries
                  of valuesFrom.
                properties:
                  secretRef:
                    description: SecretRef names a Secret whose entries hold age identities.
                    properties:
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              deletionPolicy:
                description: 'DeletionPolicy says what deleting this resource does
                  to the release: Uninstall (default), or Orphan to leave it.'
                enum:
                - Uninstall
                - Orphan
                type: string
              dependsOn:
                description: |-
                  DependsOn names HelmReleases that must be Ready before this one is installed or upgraded.
                  When they are deleted together, this one is uninstalled first.
                items:
                  description: Dependency names a HelmRelease.
                  properties:
                    name:
                      description: Name of the HelmRelease.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: 'Namespace of the HelmRelease. Default: this one''s.'
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              drift:
                description: Drift says what happens when a released object is edited
                  or deleted.
                properties:
                  ignore:
                    description: Ignore lists fields that keep their live value, in
                      repairs and in upgrades.
                    items:
                      description: IgnoreRule names fields that keep their live value.
                      properties:
                        paths:
                          description: Paths are JSON pointers, such as /spec/replicas.
                          items:
                            maxLength: 1024
                            pattern: ^/.+
                            type: string
                          maxItems: 100
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        target:
                          description: 'Target selects objects. Default: all of the
                            release.'
                          properties:
                            annotationSelector:
                              description: AnnotationSelector is a selector of the
                                same form over annotations.
                              type: string
                            group:
                              description: Group is a regular expression for the whole
                                API group.
                              type: string
                            kind:
                              description: Kind is a regular expression for the whole
                                kind.
                              type: string
                            labelSelector:
                              description: LabelSelector is a selector over labels,
                                as kubectl's -l takes it.
                              type: string
                            name:
                              description: Name is a regular expression for the whole
                                name.
                              type: string
                            namespace:
                              description: Namespace is a regular expression for the
                                whole namespace.
                              type: string
                            version:
                              description: Version is a regular expression for the
                                whole API version.
                              type: string
                          type: object
                      required:
                      - paths
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: atomic
                  mode:
                    description: Mode is Repair (default), Report or Ignore.
                    enum:
                    - Repair
                    - Report
                    - Ignore
                    type: string
                type: object
              failurePolicy:
                description: |-
                  FailurePolicy says what follows a failed install or upgrade: Retry (default), Rollback or Stop.
                  A failed install is never uninstalled.
                enum:
                - Retry
                - Rollback
                - Stop
                type: string
              generatedValues:
                description: |-
                  GeneratedValues says what an upgrade does with passwords and certificates that the chart generates:
                  Hold (default) keeps them, Regenerate draws new ones as Helm does.
                enum:
                - Hold
                - Regenerate
                type: string
              globalValues:
                description: 'GlobalValues says whether the operator''s global values
                  apply: Inherit (default) or Ignore.'
                enum:
                - Inherit
                - Ignore
                type: string
              healthChecks:
                description: HealthChecks say when custom resources are ready, in
                  place of the kstatus conventions.
                items:
                  description: |-
                    HealthCheck judges the objects of one kind by CEL expressions. They see the object as self,
                    and its top-level fields as metadata, spec and status.
                  properties:
                    apiVersion:
                      description: APIVersion of the objects. Every version of its
                        group matches.
                      maxLength: 317
                      minLength: 1
                      type: string
                    failed:
                      description: Failed is true for an object that will not become
                        ready by itself. It ends a wait at once.
                      maxLength: 4096
                      type: string
                    kind:
                      description: Kind of the objects.
                      maxLength: 63
                      minLength: 1
                      type: string
                    ready:
                      description: Ready is true for an object that works.
                      maxLength: 4096
                      minLength: 1
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - ready
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              hooks:
                description: Hooks is Run (default) or Skip.
                enum:
                - Run
                - Skip
                type: string
              images:
                description: Images are kustomize image overrides for the rendered
                  objects, hooks included.
                items:
                  description: Image overrides the containers that use one image.
                  properties:
                    digest:
                      description: Digest pins the image.
                      type: string
                    name:
                      description: Name of the image as the chart renders it, without
                        tag or digest.
                      minLength: 1
                      type: string
                    newName:
                      description: NewName replaces the name.
                      type: string
                    newTag:
                      description: NewTag replaces the tag.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              interval:
                description: |-
                  Interval is how often the operator looks for a newer chart and checks every object.
                  Default: the operator's --charts-sync-interval.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: duration(self) >= duration('1s')
              kubeConfig:
                description: |-
                  KubeConfig sends the release to another cluster. Its objects, records and lookups are all there, and
                  serviceAccountName then names an account there. It cannot be added or removed later.
                properties:
                  secretRef:
                    description: SecretRef names the kubeconfig, which may name no
                      program and no file.
                    properties:
                      key:
                        description: 'Key in the Secret. Default: value.'
                        maxLength: 253
                        type: string
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              maxHistory:
                description: 'MaxHistory is how many revisions are kept; 0 keeps all.
                  The last deployed one always stays. Default: 10.'
                format: int32
                minimum: 0
                type: integer
              maxRetries:
                description: 'MaxRetries is how often the same declaration is tried
                  again. Default: no limit under Retry, otherwise 0.'
                format: int32
                minimum: 0
                type: integer
              namespaceMetadata:
                description: NamespaceMetadata is put on the namespace when createNamespace
                  creates it.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add.
                    type: object
                type: object
              patches:
                description: Patches are kustomize patches for the rendered objects,
                  hooks included.
                items:
                  description: Patch is a kustomize patch.
                  properties:
                    patch:
                      description: Patch is a strategic merge patch or a list of JSON
                        patch operations, in YAML or JSON.
                      minLength: 1
                      type: string
                    target:
                      description: Target selects the objects. A strategic merge patch
                        that names its own object needs none.
                      properties:
                        annotationSelector:
                          description: AnnotationSelector is a selector of the same
                            form over annotations.
                          type: string
                        group:
                          description: Group is a regular expression for the whole
                            API group.
                          type: string
                        kind:
                          description: Kind is a regular expression for the whole
                            kind.
                          type: string
                        labelSelector:
                          description: LabelSelector is a selector over labels, as
                            kubectl's -l takes it.
                          type: string
                        name:
                          description: Name is a regular expression for the whole
                            name.
                          type: string
                        namespace:
                          description: Namespace is a regular expression for the whole
                            namespace.
                          type: string
                        version:
                          description: Version is a regular expression for the whole
                            API version.
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              preflight:
                description: Preflight adjusts the checks that run before the first
                  write.
                properties:
                  allow:
                    description: Allow lists finding codes that are lowered from errors
                      to warnings.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: set
                type: object
              recreate:
                description: |-
                  Recreate selects objects that may be deleted and created anew when an immutable field changes.
                  A StatefulSet's pods and claims stay.
                items:
                  description: Selector picks objects as a kustomize patch target
                    does. Every field that is set must match.
                  properties:
                    annotationSelector:
                      description: AnnotationSelector is a selector of the same form
                        over annotations.
                      type: string
                    group:
                      description: Group is a regular expression for the whole API
                        group.
                      type: string
                    kind:
                      description: Kind is a regular expression for the whole kind.
                      type: string
                    labelSelector:
                      description: LabelSelector is a selector over labels, as kubectl's
                        -l takes it.
                      type: string
                    name:
                      description: Name is a regular expression for the whole name.
                      type: string
                    namespace:
                      description: Namespace is a regular expression for the whole
                        namespace.
                      type: string
                    version:
                      description: Version is a regular expression for the whole API
                        version.
                      type: string
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              releaseName:
                description: 'ReleaseName is the name that `helm list` shows. Default:
                  metadata.name.'
                maxLength: 53
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              serviceAccountName:
                description: |-
                  ServiceAccountName is an account in the HelmRelease's namespace. The release's objects, records, lookups and Secrets
                  are read and written as that account. Default: the operator's --default-service-account,
                  or else as the operator, which needs the verb escalate on helmreleases, or as the user of the CLI.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              storageNamespace:
                description: 'StorageNamespace holds Helm''s release records. Default:
                  targetNamespace.'
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              suspend:
                description: Suspend stops the operator from changing the release.
                  Deleting the resource still applies deletionPolicy.
                type: boolean
              targetNamespace:
                description: 'TargetNamespace receives the chart''s objects. Default:
                  metadata.namespace.'
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              test:
                description: Test runs the chart's tests at the end of each install
                  and upgrade.
                properties:
                  enable:
                    description: Enable runs the test hooks. One that fails makes
                      the revision fail.
                    type: boolean
                  ignoreFailures:
                    description: IgnoreFailures makes a failed test a warning.
                    type: boolean
                type: object
              timeout:
                description: 'Timeout limits each wait: for one hook, for the objects
                  to be ready, or for them to be gone. Default: 5m.'
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: duration(self) >= duration('1s')
              values:
                description: Values override the chart's defaults, as a file given
                  to `helm -f` does.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: |-
                  ValuesFrom lists documents of values. Later ones win, and inline values win over all of them.
                  Entries with a targetPath are applied last.
                items:
                  description: ValuesReference is one source of values. Exactly one
                    of its four references is set.
                  properties:
                    chartFileRef:
                      description: ChartFileRef reads a file in the chart.
                      properties:
                        path:
                          description: Path of the file.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - path
                      type: object
                    configMapKeyRef:
                      description: ConfigMapKeyRef reads a key of a ConfigMap in the
                        HelmRelease's namespace.
                      properties:
                        key:
                          description: 'Key in the object. Default: values.yaml.'
                          maxLength: 253
                          type: string
                        name:
                          description: Name of the object.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    fileRef:
                      description: FileRef reads a file beside the one that declares
                        the release. It works in the CLI and the library only.
                      properties:
                        path:
                          description: Path of the file.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - path
                      type: object
                    optional:
                      description: Optional skips the source when it does not exist.
                        Any other failure is still an error.
                      type: boolean
                    secretKeyRef:
                      description: SecretKeyRef reads a key of a Secret in the HelmRelease's
                        namespace.
                      properties:
                        key:
                          description: 'Key in the object. Default: values.yaml.'
                          maxLength: 253
                          type: string
                        name:
                          description: Name of the object.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    targetPath:
                      description: |-
                        TargetPath puts the bytes, unchanged and as a string, at one path such as `remote[0].password`.
                        A backslash escapes a dot. Without it the source is a YAML document of values.
                      maxLength: 1024
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretKeyRef, configMapKeyRef, chartFileRef
                      and fileRef
                    rule: '[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.chartFileRef),
                      has(self.fileRef)].exists_one(x, x)'
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              wait:
                description: |-
                  Wait is Ready (default) to wait until every object works, or None to finish once all are applied.
                  Hooks are awaited either way.
                enum:
                - Ready
                - None
                type: string
            required:
            - chart
            type: object
            x-kubernetes-validations:
            - message: 'adding or removing kubeConfig would leave the release behind
                on the other cluster: delete this resource and declare it anew'
              rule: has(self.kubeConfig) == has(oldSelf.kubeConfig)
          status:
            default:
              observedGeneration: -1
            description: Status is what the operator last saw.
            properties:
              chart:
                description: Chart is the chart of the latest revision.
                properties:
                  commit:
                    description: Commit that the chart was read from, for a chart
                      in git.
                    type: string
                  digest:
                    description: Digest of the chart, in the form that spec.chart.digest
                      takes.
                    type: string
                  name:
                    description: Name of the chart.
                    type: string
                  version:
                    description: Version of the chart.
                    type: string
                required:
                - name
                - version
                type: object
              conditions:
                description: Conditions are Ready, Reconciling, Stalled, Healthy,
                  Drifted and SourceReady.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              findings:
                description: Findings are the problems that the latest plan found,
                  errors first.
                items:
                  description: Finding is a problem that a plan found.
                  properties:
                    code:
                      description: Code names the kind of problem.
                      type: string
                    message:
                      description: Message gives the cause.
                      type: string
                    object:
                      description: Object is the object concerned, as Kind/namespace/name.
                      type: string
                    remedy:
                      description: Remedy says what to do.
                      type: string
                    severity:
                      description: Severity is error (blocks the release), warning,
                        or unchecked (could not tell).
                      type: string
                  required:
                  - code
                  - message
                  - severity
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              history:
                description: History lists the latest revisions, newest first.
                items:
                  description: Revision is one entry in a release's history.
                  properties:
                    chart:
                      description: Chart is the chart's name.
                      type: string
                    description:
                      description: Description says what was done, or why it failed.
                      type: string
                    revision:
                      description: Revision is Helm's number.
                      type: integer
                    status:
                      description: Status is Helm's word for the outcome, such as
                        deployed, superseded or failed.
                      type: string
                    updated:
                      description: Updated is when the revision was started.
                      format: date-time
                      type: string
                    version:
                      description: Version is the chart's version.
                      type: string
                  required:
                  - revision
                  - status
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              inventory:
                description: |-
                  Inventory lists the release's objects as group/kind/namespace/name, those outside the storage namespace first.
                  An uninstall goes by it when that namespace is deleted, and the records with it.
                items:
                  type: string
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              lastHandledSync:
                description: LastHandledSync is the value of the skeg.dev/sync annotation
                  that the operator last acted on.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              releaseName:
                description: ReleaseName is the name of the Helm release that this
                  resource manages.
                type: string
              retry:
                description: Retry is set while the operator waits to try again after
                  a failure.
                properties:
                  failures:
                    description: Failures counts the failed attempts in a row.
                    type: integer
                  nextAttempt:
                    description: NextAttempt is when the operator tries again.
                    format: date-time
                    type: string
                required:
                - failures
                - nextAttempt
                type: object
              revision:
                description: Revision is Helm's number for the latest revision.
                type: integer
              storageNamespace:
                description: StorageNamespace is the namespace that holds the release's
                  records.
                type: string
              targetNamespace:
                description: TargetNamespace is the namespace that the release was
                  installed into.
                type: string
              valuesSources:
                description: ValuesSources lists the layers of values, lowest first.
                items:
                  description: ValuesSource is one layer of values.
                  properties:
                    absent:
                      description: Absent is true for an optional source that does
                        not exist.
                      type: boolean
                    layer:
                      description: Layer is Chart, Global, ValuesFrom, Inline or TargetPath.
                      type: string
                    source:
                      description: Source names where the layer was read, such as
                        secret/db:password.
                      type: string
                    targetPath:
                      description: TargetPath is where a single value was put.
                      type: string
                  required:
                  - layer
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'a Helm release name has at most 53 characters: shorten metadata.name
            or set spec.releaseName'
          rule: has(self.spec.releaseName) || self.metadata.name.size() <= 53
    served: true
    storage: true
    subresources:
      status: {}

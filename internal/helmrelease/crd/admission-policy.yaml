# A HelmRelease that would act as the operator needs the verb escalate on helmreleases.
#
# The policy is the same in every cluster. It learns how operators run from the role skeg:admission, which grants verbs
# without effect to an account that does not exist. A parameter would not do: a missing one either turns a policy off
# or refuses everybody. Without the role, every HelmRelease that names no account needs the verb.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: escalate.helmreleases.skeg.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [skeg.dev, helm.fluxcd.io, flux.weave.works]
        apiVersions: ["*"]
        resources: [helmreleases]
        operations: [CREATE, UPDATE]
      - apiGroups: [skeg.dev]
        apiVersions: ["*"]
        resources: [helmreleases/status]
        operations: [UPDATE]
  matchConditions:
    - name: served-by-skeg
      expression: >-
        request.resource.group == 'skeg.dev' ||
        authorizer.serviceAccount('skeg-admission', 'policy').group(request.resource.group).resource('helmreleases')
        .namespace(request.namespace).check('serve').allowed()
  # One expression can afford two questions to the authorizer. A variable is evaluated only when it is used.
  variables:
    - name: legacy
      expression: request.resource.group != 'skeg.dev'
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: oldSpec
      expression: dyn(oldObject).?spec.orValue({})
    - name: specChanged
      expression: >-
        variables.spec.exists(key, key != 'suspend' && !(key in variables.oldSpec && variables.spec[key] == variables.oldSpec[key])) ||
        variables.oldSpec.exists(key, key != 'suspend' && !(key in variables.spec))
    # The operator takes the nulls of spec.values from kubectl's annotation, and the other one has it read Tiller's records.
    - name: annotated
      expression: >-
        [object, oldObject].map(o, dyn(o).metadata.?annotations.orValue({})).map(annotations, variables.legacy ?
        annotations[?'helm.fluxcd.io/migrate'].orValue('') : annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue(''))
    # The operator repairs and uninstalls the release that the status names. It only ever names the declared one there, or none.
    - name: installed
      expression: >-
        [object, oldObject].map(o, ['releaseName', 'targetNamespace', 'storageNamespace'].map(key, string(dyn(o).?status[?key].orValue(''))))
    - name: target
      expression: string(variables.spec.?targetNamespace.orValue(request.namespace))
    - name: redirects
      expression: >-
        variables.installed[0][0] != '' && variables.installed[0] != variables.installed[1] && variables.installed[0] !=
        [string(variables.spec.?releaseName.orValue(request.name)), variables.target, string(variables.spec.?storageNamespace.orValue(variables.target))]
    - name: declares
      expression: >-
        request.?subResource.orValue('') == 'status' ? variables.redirects :
        request.operation == 'CREATE' || variables.specChanged || (variables.annotated[0] != variables.annotated[1] &&
        (variables.legacy || variables.annotated.exists(text, text.contains('null'))))
    # With a kubeConfig, serviceAccountName is an account of the other cluster.
    - name: account
      expression: "variables.legacy || 'kubeConfig' in variables.spec ? '' : string(variables.spec.?serviceAccountName.orValue(''))"
    - name: tenant
      expression: >-
        authorizer.serviceAccount('skeg-admission', 'policy').group('skeg.dev').resource('helmreleases')
        .namespace(request.namespace).check('tenant-mode').allowed() &&
        !authorizer.serviceAccount('skeg-admission', 'policy').group('skeg.dev').resource('helmreleases')
        .namespace(request.namespace).name(request.namespace).check('operator-namespace').allowed()
    # The chart's default account counts also while no operator is installed.
    - name: actsAsOperator
      expression: >-
        variables.account == '' ? !variables.tenant : (request.namespace == 'skeg-system' && variables.account == 'skeg') ||
        authorizer.serviceAccount('skeg-admission', 'policy').group('skeg.dev').resource('helmreleases')
        .namespace(request.namespace).name(request.namespace + ':' + variables.account).check('operator-account').allowed()
    - name: remedy
      expression: >-
        variables.legacy ? 'declare it as a HelmRelease of skeg.dev with spec.serviceAccountName' :
        variables.account != '' ? 'set spec.serviceAccountName to another account than that of the operator' :
        'kubeConfig' in variables.spec ? 'outside tenant mode the operator reads the Secrets of a release with spec.kubeConfig, so declare it on the other cluster with spec.serviceAccountName' :
        'set spec.serviceAccountName to an account of this namespace that may install the chart'
  validations:
    - expression: >-
        !variables.declares || !variables.actsAsOperator ||
        authorizer.group(request.resource.group).resource('helmreleases').namespace(request.namespace)
        .name(request.?name.orValue('')).check('escalate').allowed()
      reason: Forbidden
      messageExpression: >-
        'this release would act with the rights of the skeg operator: ' + variables.remedy +
        ', or ask for the verb escalate on helmreleases.' + request.resource.group
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: escalate.helmreleases.skeg.dev
spec:
  policyName: escalate.helmreleases.skeg.dev
  validationActions: [Deny]

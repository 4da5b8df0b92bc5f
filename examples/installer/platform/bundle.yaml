apiVersion: skeg.dev/v1
kind: Bundle
metadata: {name: platform}
spec:
  secretInputs:
    - name: master-key
      description: The key from which the cluster's other keys are derived
      base64: true
      targets: [{release: services, path: masterKey}]
  profiles:
    aws:
      description: Amazon Web Services
      releases:
        network: {values: {mode: eni, mtu: 9001}}
        services: {tags: {cloud: true}, values: {cloud-controller: {provider: aws}}}
        autoscaler: {values: {provider: aws}}
    azure:
      description: Microsoft Azure
      releases:
        network: {values: {mode: tunnel}}
        services: {tags: {cloud: true}, values: {cloud-controller: {provider: azure}}}
        autoscaler: {values: {provider: azure}}
    gcp:
      description: Google Cloud
      releases:
        network: {values: {mode: native, mtu: 1460}}
        services: {tags: {cloud: true}, values: {cloud-controller: {provider: gcp}}}
        autoscaler: {values: {provider: gcp}}
    qemu:
      description: Local virtual machines, with no cloud API
      releases:
        network: {values: {mode: tunnel}}
        autoscaler: {omit: true}
    conformance:
      description: On top of a provider, for the Kubernetes conformance tests
      releases:
        network: {values: {hostPorts: true}}

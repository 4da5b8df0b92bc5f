# The one place that names the chart repository, for every release of every cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: skeg.dev, kind: HelmRelease}
    patch: |
      - op: add
        path: /spec/chart/repository
        value: http://127.0.0.1:8879

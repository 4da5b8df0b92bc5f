chart:
  files:
  - data: QW4gYXBwLgo=
    name: README.md
  lock: null
  metadata:
    annotations:
      category: web
    apiVersion: v1
    appVersion: "4.2"
    maintainers:
    - name: platform
      url: https://example.com
    name: app
    version: 1.0.0
  schema: null
  schemamodtime: "0001-01-01T00:00:00Z"
  templates:
  - data: YXBpVmVyc2lvbjogdjEKa2luZDogQ29uZmlnTWFwCm1ldGFkYXRhOgogIG5hbWU6IHNldHRpbmdzCmRhdGE6IHsgY29sb3VyOiB7eyAuVmFsdWVzLmNvbG91ciB9fSAgfQoKLS0tCmFwaVZlcnNpb246IGJhdGNoL3YxCmtpbmQ6IEpvYgptZXRhZGF0YToKICBuYW1lOiBwcmVwYXJlCiAgYW5ub3RhdGlvbnM6CiAgICBoZWxtLnNoL2hvb2s6IHByZS1pbnN0YWxsLHByZS11cGdyYWRlCiAgICBoZWxtLnNoL2hvb2std2VpZ2h0OiAiLTUiCiAgICBoZWxtLnNoL2hvb2stZGVsZXRlLXBvbGljeTogaG9vay1zdWNjZWVkZWQsYmVmb3JlLWhvb2stY3JlYXRpb24Kc3BlYzoKICBiYWNrb2ZmTGltaXQ6IDAKICB0ZW1wbGF0ZToKICAgIG1ldGFkYXRhOgogICAgICBsYWJlbHM6IHthcHA6IHByZXBhcmUsIHNhbmRib3guc2tlZy5kZXYvb3V0Y29tZTogc3VjY2VlZH0KICAgIHNwZWM6CiAgICAgIHJlc3RhcnRQb2xpY3k6IE5ldmVyCiAgICAgIGNvbnRhaW5lcnM6CiAgICAgICAgLSBuYW1lOiBtYWluCiAgICAgICAgICBpbWFnZTogZXhhbXBsZS5jb20vYXBwOjEKCi0tLQphcGlWZXJzaW9uOiB2MQpraW5kOiBQb2QKbWV0YWRhdGE6CiAgbmFtZTogY2hlY2sKICBhbm5vdGF0aW9uczoKICAgIGhlbG0uc2gvaG9vazogdGVzdC1zdWNjZXNzCiAgbGFiZWxzOiB7c2FuZGJveC5za2VnLmRldi9vdXRjb21lOiBzdWNjZWVkfQpzcGVjOgogIHJlc3RhcnRQb2xpY3k6IE5ldmVyCiAgY29udGFpbmVyczogW3tuYW1lOiBtYWluLCBpbWFnZTogImV4YW1wbGUuY29tL2FwcDoxIn1dCgo=
    name: templates/objects.yaml
  - data: SW5zdGFsbGVkIGJ5IHt7IC5SZWxlYXNlLlNlcnZpY2UgfX0u
    name: templates/NOTES.txt
  values:
    colour: grey
    replicas: 1
config:
  colour: red
hooks:
- delete_policies:
  - hook-succeeded
  - before-hook-creation
  events:
  - pre-install
  - pre-upgrade
  kind: Job
  last_run:
    phase: ""
  manifest: |-
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: prepare
      annotations:
        helm.sh/hook: pre-install,pre-upgrade
        helm.sh/hook-weight: "-5"
        helm.sh/hook-delete-policy: hook-succeeded,before-hook-creation
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels: {app: prepare, sandbox.skeg.dev/outcome: succeed}
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: example.com/app:1
  name: prepare
  path: app/templates/objects.yaml
  weight: -5
- events:
  - test
  kind: Pod
  last_run:
    completed_at: "2026-12-25T15:50:28.891815549Z"
    phase: Succeeded
    started_at: "2026-12-25T15:50:28.762588696Z"
  manifest: |-
    apiVersion: v1
    kind: Pod
    metadata:
      name: check
      annotations:
        helm.sh/hook: test-success
      labels: {sandbox.skeg.dev/outcome: succeed}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "example.com/app:1"}]
  name: check
  path: app/templates/objects.yaml
info:
  description: Install complete
  first_deployed: "2026-12-25T15:50:27.515654712Z"
  last_deployed: "2026-12-25T15:50:27.515654712Z"
  notes: Installed by Tiller.
  status: deployed
manifest: |2-

  ---
  # Source: app/templates/objects.yaml
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: settings
  data: { colour: red  }
name: web
namespace: apps
version: 1

# Prometheus alert rules for skeg. Scrape the operator with honor_labels, so that `namespace` is each release's.
# Every rule drops the pod's labels, so a change of leader does not restart an alert's clock.
groups:
  - name: skeg.operator
    rules:
      - alert: SkegOperatorDown
        expr: absent(skeg_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No skeg operator is being scraped
          description: Releases keep running, but none is upgraded, repaired or reported on. Check the operator's pods.

      - alert: SkegNoLeader
        expr: sum by (job, namespace) (skeg_shards_owned) < min by (job, namespace) (skeg_shards)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Releases have no skeg replica in {{ $labels.namespace }} to work on them
          description: The Lease of the leader or of a shard is not held. Check the operator's log and its rights on Leases.

      - alert: SkegQueueBacklog
        expr: sum by (job, namespace) (min_over_time(skeg_queue_depth[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The queue of skeg in {{ $labels.namespace }} does not drain
          description: Changes wait for a worker. Look for slow sources or charts, or raise --workers or --shards.

  - name: skeg.releases
    rules:
      # One rule for both states, so that passing from one to the other does not restart the clock.
      - alert: SkegReleaseNotReady
        expr: max by (namespace, name) (skeg_release_state{state=~"Failing|Progressing"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Release {{ $labels.namespace }}/{{ $labels.name }} has not reached its declared state
          description: It keeps failing or waiting. Run `skeg status -n {{ $labels.namespace }} {{ $labels.name }}`.

      - alert: SkegReleaseStalled
        expr: max by (namespace, name) (skeg_release_state{state="Stalled"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Release {{ $labels.namespace }}/{{ $labels.name }} needs a person
          description: Retrying will not help. Run `skeg status -n {{ $labels.namespace }} {{ $labels.name }}`.

      - alert: SkegReleaseUnhealthy
        expr: max by (namespace, name) (skeg_release_state{state="Unhealthy"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Release {{ $labels.namespace }}/{{ $labels.name }} is deployed but not working
          description: Run `skeg status -n {{ $labels.namespace }} {{ $labels.name }}` for the object and the cause.

      - alert: SkegReleaseDrifted
        expr: >-
          max by (namespace, name) (skeg_release_drifted) == 1
          unless on (namespace, name) skeg_release_state{state="Suspended"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Release {{ $labels.namespace }}/{{ $labels.name }} differs from its declaration
          description: Run `skeg plan -n {{ $labels.namespace }} {{ $labels.name }}` for the fields.

      - alert: SkegReleaseKeepsDrifting
        expr: sum by (namespace, name) (increase(skeg_drift_repairs_total[1h])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing release {{ $labels.namespace }}/{{ $labels.name }}
          description: Its Events name the fields. Stop the other writer, or list them in spec.drift.ignore.

      - alert: SkegSourceUnavailable
        expr: >-
          max by (namespace, name) (skeg_release_source_ready) == 0
          unless on (namespace, name) skeg_release_state{state="Suspended"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The chart of release {{ $labels.namespace }}/{{ $labels.name }} cannot be fetched
          description: A newer chart would not be noticed. The condition SourceReady gives the cause.

      - alert: SkegCertificateExpiring
        expr: min by (namespace, name) (skeg_release_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A certificate of release {{ $labels.namespace }}/{{ $labels.name }} expires within a week
          description: It has not been renewed. Run `skeg status -n {{ $labels.namespace }} {{ $labels.name }}`, and see `skeg rotate`.

      - alert: SkegCertificateExpiring
        expr: min by (namespace, name) (skeg_release_certificate_expiry_timestamp_seconds) - time() < 24 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A certificate of release {{ $labels.namespace }}/{{ $labels.name }} expires within a day, or has expired
          description: It has not been renewed. Run `skeg status -n {{ $labels.namespace }} {{ $labels.name }}`, and see `skeg rotate`.

# Unit tests of the alert rules: promtool test rules deploy/alerts_test.yaml
# Each check lists all that fires, so it also shows that nothing else does.
rule_files: [chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy fleet with a standby, a rollout, a burst of work and one repair
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_shards{job="skeg", namespace="ops", instance="a"}', values: '1x200'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="a"}', values: '1x200'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="b"}', values: '0x200'}
      - {series: 'skeg_queue_depth{job="skeg", namespace="ops", instance="a"}', values: '50x20 0x180'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Progressing"}', values: '1x20 stale'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Ready"}', values: '_x21 1x179'}
      - {series: 'skeg_release_drifted{namespace="apps", name="web"}', values: '0x200'}
      - {series: 'skeg_release_source_ready{namespace="apps", name="web"}', values: '1x200'}
      - {series: 'skeg_drift_repairs_total{namespace="apps", name="web"}', values: '0x10 1x190'}
      - {series: 'skeg_release_certificate_expiry_timestamp_seconds{namespace="apps", name="web"}', values: '9000000x200'}
    promql_expr_test:
      - expr: &firing count by (alertname, severity, name) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples: []
      - expr: *firing
        eval_time: 3h
        exp_samples: []

  - name: the operator goes
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x10 stale'}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegOperatorDown", severity="critical"}'}

  - name: a change of leader is quiet, and no leader is not
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_shards{job="skeg", namespace="ops", instance="a"}', values: '1x200'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="a"}', values: '1x9 0x60'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="b"}', values: '0x11 1x19 0x30'}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegNoLeader", severity="critical"}'}

  - name: one of four shards has no owner
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x20'}
      - {series: 'skeg_shards{job="skeg", namespace="ops", instance="a"}', values: '4x20'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="a"}', values: '2x20'}
      - {series: 'skeg_shards_owned{job="skeg", namespace="ops", instance="b"}', values: '2x9 1x10'}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegNoLeader", severity="critical"}'}

  - name: the queue never drains
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_queue_depth{job="skeg", namespace="ops", instance="a"}', values: '3x60'}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegQueueBacklog", severity="warning"}'}

  - name: retries and a change of leader do not restart the clock
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Failing", instance="a"}', values: '1x9 stale'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Progressing", instance="a"}', values: '_x10 1x9 stale'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Failing", instance="b"}', values: '_x20 1x40'}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegReleaseNotReady", severity="warning", name="web"}'}

  - name: a stalled release
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Stalled"}', values: '1x60'}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegReleaseStalled", severity="warning", name="web"}'}

  - name: an unhealthy release
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_release_state{namespace="apps", name="web", state="Unhealthy"}', values: '1x60'}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegReleaseUnhealthy", severity="warning", name="web"}'}

  - name: drift and a dead source count unless the release is suspended
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_release_drifted{namespace="apps", name="web"}', values: '1x90'}
      - {series: 'skeg_release_source_ready{namespace="apps", name="web"}', values: '0x90'}
      - {series: 'skeg_release_state{namespace="apps", name="paused", state="Suspended"}', values: '1x90'}
      - {series: 'skeg_release_drifted{namespace="apps", name="paused"}', values: '1x90'}
      - {series: 'skeg_release_source_ready{namespace="apps", name="paused"}', values: '0x90'}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: []
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegReleaseDrifted", severity="info", name="web"}'}
          - {value: 1, labels: '{alertname="SkegSourceUnavailable", severity="warning", name="web"}'}

  - name: a fight with another writer
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_drift_repairs_total{namespace="apps", name="web"}', values: '0+1x60'}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegReleaseKeepsDrifting", severity="warning", name="web"}'}

  - name: a certificate runs down to its last day
    interval: 1m
    input_series:
      - {series: 'skeg_build_info{job="skeg"}', values: '1x200'}
      - {series: 'skeg_release_certificate_expiry_timestamp_seconds{namespace="apps", name="web"}', values: '93600x200'}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {value: 1, labels: '{alertname="SkegCertificateExpiring", severity="warning", name="web"}'}
      - expr: *firing
        eval_time: 3h
        exp_samples:
          - {value: 1, labels: '{alertname="SkegCertificateExpiring", severity="warning", name="web"}'}
          - {value: 1, labels: '{alertname="SkegCertificateExpiring", severity="critical", name="web"}'}

# Cases for `promtool test rules`. Samples are a minute apart.
rule_files: [rules.yaml]
tests:
  - name: a healthy install, one replica down and a brief spell of refusals are quiet
    interval: 1m
    input_series:
      - {series: 'berth_ready{job="berth",pod="a"}', values: 1x30}
      - {series: 'berth_ready{job="berth",pod="b"}', values: 0x30}
      - {series: 'apiserver_admission_webhook_rejection_count{name="pods.berth.dev"}', values: 1x20 9x9}
      - {series: 'apiserver_admission_webhook_rejection_count{name="another"}', values: 0+9x30}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.berth.dev"}', values: 3x30}
      - {series: 'berth_admission_requests_total{resource="pod",outcome="error"}', values: 2x30}
      - {series: 'berth_admission_requests_total{resource="workload",outcome="denied"}', values: 0+9x30}
      - {series: 'berth_admission_duration_seconds_bucket{resource="pod",le="0.001"}', values: 0+100x30}
      - {series: 'berth_admission_duration_seconds_bucket{resource="pod",le="+Inf"}', values: 0+100x30}
      - {series: 'berth_watch_failures_total{resource="nodes"}', values: 1x20 60x9}
      - {series: 'berth_ruleset_valid{configmap="a"}', values: 1x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="a"}', values: 2592000x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="starting"}', values: 0x30}
      - {series: 'berth_application_objects_forbidden{resource="clusters"}', values: 0x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[15m])', eval_time: 30m, exp_samples: []}

  - name: lasting faults fire
    interval: 1m
    input_series:
      - {series: 'berth_ready{job="berth",pod="a"}', values: 0x30}
      - {series: 'apiserver_admission_webhook_rejection_count{name="pods.berth.dev"}', values: 0+9x30}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.berth.dev"}', values: 0+9x30}
      - {series: 'berth_admission_requests_total{resource="pod",outcome="error"}', values: 0+1x30}
      - {series: 'berth_admission_duration_seconds_bucket{resource="pod",le="0.25"}', values: 0+90x30}
      - {series: 'berth_admission_duration_seconds_bucket{resource="pod",le="1"}', values: 0+100x30}
      - {series: 'berth_admission_duration_seconds_bucket{resource="pod",le="+Inf"}', values: 0+100x30}
      - {series: 'berth_watch_failures_total{resource="nodes"}', values: 0+60x30}
      - {series: 'berth_ruleset_valid{configmap="a",pod="a"}', values: 0x30}
      - {series: 'berth_ruleset_valid{configmap="a",pod="b"}', values: 0x30}
      - {series: 'berth_ruleset_valid{configmap="b",pod="a"}', values: 1x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="a"}', values: 2592000x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="b"}', values: 518400x30}
      - {series: 'berth_application_objects_forbidden{resource="clusters"}', values: 1x30}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="BerthDown",severity="critical"}'}
          - {value: 1, labels: '{alertname="BerthRefusingPods",severity="critical"}'}
          - {value: 1, labels: '{alertname="BerthFailingOpen",severity="warning"}'}
          - {value: 1, labels: '{alertname="BerthErrors",severity="warning",resource="pod"}'}
          - {value: 1, labels: '{alertname="BerthSlow",severity="warning"}'}
          - {value: 1, labels: '{alertname="BerthStale",severity="warning",resource="nodes"}'}
          - {value: 1, labels: '{alertname="BerthRulesetInvalid",severity="warning",configmap="a"}'}
          - {value: 1, labels: '{alertname="BerthCertificateExpiring",severity="warning"}'}
          - {value: 1, labels: '{alertname="BerthApplicationObjectsForbidden",severity="warning",resource="clusters"}'}

  - name: the very first unplaced pod fires, and so does a Berth that is gone
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.berth.dev"}', values: _x20 1x10}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {value: 1, labels: '{alertname="BerthDown"}'}
          - {value: 1, labels: '{alertname="BerthFailingOpen"}'}

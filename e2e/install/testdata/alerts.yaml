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

  - name: a pod that is gated over a minute fires, and so does a lack of a leader, but not a brief one
    interval: 30s
    input_series:
      - {series: 'berth_ready{job="berth",pod="a"}', values: 1x20}
      - {series: 'berth_balance_leader{pod="a"}', values: 1 1 0 0x17}
      - {series: 'berth_balance_leader{pod="b"}', values: 0 0 0 1x7 0x9}
      - {series: 'berth_gated_pod_age_seconds{pod="a"}', values: 0x20}
      - {series: 'berth_gated_pod_age_seconds{pod="b"}', values: 0 0 0 0 15 0 15 45 75 105 135 0x9}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[4m])', eval_time: 3m, exp_samples: []}
      - {expr: 'sum by (alertname) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: [{value: 1, labels: '{alertname="BerthPodsGated"}'}]}
      - {expr: 'sum by (alertname) (ALERTS{alertstate="firing"})', eval_time: 8m, exp_samples: [{value: 1, labels: '{alertname="BerthNoLeader"}'}]}

  - name: missed scrapes of a flat counter are quiet
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.berth.dev",instance="a"}', values: 3x29 stale 3x59}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.berth.dev",instance="b"}', values: 3x29 stale _x25 3x34}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="BerthFailingOpen"}[70m])', eval_time: 85m, exp_samples: []}

  - name: the first unplaced DaemonSet after an API server's restart fires, for a while
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="daemonsets.berth.dev"}', values: 3x29 stale _x29 1x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BerthFailingOpen"})', eval_time: 62m, exp_samples: [{value: 1, labels: '{}'}]}
      - {expr: 'count(ALERTS{alertname="BerthFailingOpen"})', eval_time: 75m, exp_samples: []}

  - name: a refusal every 1,000 s fires without a break, until it ends
    interval: 50s
    input_series:
      - series: 'apiserver_admission_webhook_rejection_count{name="pods.berth.dev",error_type="calling_webhook_error"}'
        values: 1x19 2x19 3x19 4x19 5x19 6x19 7x60
    promql_expr_test:
      - {expr: 'sum(count_over_time(ALERTS{alertname="BerthRefusingPods",alertstate="firing"}[59m30s]))', eval_time: 100m, exp_samples: [{value: 60, labels: '{}'}]}
      - {expr: 'count(ALERTS{alertname="BerthRefusingPods"})', eval_time: 125m, exp_samples: []}

  - name: steady refusals fire within minutes
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_rejection_count{name="pods.berth.dev",error_type="calling_webhook_error"}', values: 1x29 9+9x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="BerthRefusingPods",alertstate="firing"})', eval_time: 37m, exp_samples: [{value: 1, labels: '{}'}]}

  - name: one spell of refusals, and Berth's own denials, are quiet
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_rejection_count{name="pods.berth.dev",error_type="calling_webhook_error"}', values: 1x19 9 20x60}
      - {series: 'apiserver_admission_webhook_rejection_count{name="daemonsets.berth.dev",error_type="no_error"}', values: 0+9x80}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="BerthRefusingPods"}[80m])', eval_time: 80m, exp_samples: []}

  - name: a 24-hour leaf is quiet while it is renewed after 16 hours, and fires once it is not
    interval: 4m
    input_series:
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="a"}', values: 86400x240 144000x360}
      - {series: 'berth_certificate_lifetime_seconds{pod="a"}', values: 86400x600}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="BerthCertificateExpiring"}[35h])', eval_time: 35h, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="BerthCertificateExpiring",alertstate="firing"})', eval_time: 36h, exp_samples: [{value: 1, labels: '{}'}]}

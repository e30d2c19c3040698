groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(berth_ready{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Berth replica is ready.
          description: New pods are refused or admitted unplaced, as the failure policy says.

      # The next two read the API server's metrics: a call that never arrives
      # leaves no trace in Berth's.
      - alert: BerthRefusingPods
        # One brief spell is quiet. But a ReplicaSet backs off to one try in
        # 1,000 s, so look for a refusal that follows another, and remember it.
        expr: |
          max_over_time((
            sum(increase(apiserver_admission_webhook_rejection_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev",error_type!="no_error"}[5m])) > 0
            and sum(increase(apiserver_admission_webhook_rejection_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev",error_type!="no_error"}[20m] offset 6m)) > 0
          )[15m:1m])
        labels: {severity: critical}
        annotations:
          summary: The API server refuses pods or DaemonSets because its calls to Berth fail.
          description: The FailedCreate Events of the workloads give the cause.
      - alert: BerthFailingOpen
        # The series appears with an API server's first failure, which increase()
        # would miss. So also compare with the last sample before, across any gap.
        expr: |
          sum(
            increase(apiserver_admission_webhook_fail_open_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev"}[10m]) > 0
            or (last_over_time(apiserver_admission_webhook_fail_open_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev"}[10m])
              unless last_over_time(apiserver_admission_webhook_fail_open_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev"}[10m])
              == last_over_time(apiserver_admission_webhook_fail_open_count{name=~"pods.berth.dev|daemonsets.berth.dev|records.berth.dev"}[1d] offset 10m))
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods or DaemonSets were admitted unplaced because calls to Berth failed.
          description: "`berth audit -A` names them."

      # Only the leader counts gated pods, so the second covers its absence.
      - alert: BerthPodsGated
        expr: max(berth_gated_pod_age_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: A pod has waited over a minute behind Berth's scheduling gate.
          description: "The leader's log says why it cannot write to the pod. `berth status` lists such pods, and `berth release` frees them."
      - alert: BerthNoLeader
        expr: max(berth_balance_leader) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: No Berth replica releases gated pods.
          description: "New pods take their first share, and those that were gated wait. The log says why; `berth release` frees them."

      - alert: BerthErrors
        expr: sum by (resource) (rate(berth_admission_requests_total{outcome="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Berth keeps failing to decide {{ $labels.resource }} requests.
          description: Its log gives the cause of each failure.
      - alert: BerthSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_admission_duration_seconds_bucket{resource="pod"}[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth takes over 250 ms for 1 in 100 pods.
          description: Look for slow live reads from the API server, and for a lack of CPU.
      - alert: BerthStale
        expr: sum by (resource) (rate(berth_watch_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Berth replica cannot watch {{ $labels.resource }}.
          description: It places pods by the rules and facts that it last saw. Check its RBAC and its way to the API server.
      - alert: BerthRulesetInvalid
        expr: min by (configmap) (berth_ruleset_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ruleset in ConfigMap {{ $labels.configmap }} is invalid.
          description: Its last valid content, if it had any, stays in force. Its Events list the errors.
      - alert: BerthCertificateExpiring
        # A certificate is renewed when a third of its life is left.
        expr: |
          min(
            (berth_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
            unless berth_certificate_expiry_timestamp_seconds - time() > berth_certificate_lifetime_seconds / 5
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A Berth serving certificate is about to expire.
          description: It is not being renewed. Once it expires, every call to that replica fails.
      - alert: BerthApplicationObjectsForbidden
        expr: max by (resource) (berth_application_objects_forbidden) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth may not read {{ $labels.resource }}.
          description: Settings on those objects are ignored until its ClusterRole allows get, list and watch.

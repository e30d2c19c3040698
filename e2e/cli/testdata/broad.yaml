# Rules that reach every captured pod, with every kind of change.
apiVersion: berth.dev/v1
kind: Ruleset
rules:
  - name: everyone
    tolerations:
      - {key: shared, operator: Exists}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    topologyPolicy: preferSpreadAcrossZones
  - name: databases
    match: {role: database}
    topologyPolicy: [singleZone, onePerNode]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: disk, operator: In, values: [ssd]}]
            - matchExpressions: [{key: disk, operator: In, values: [nvme]}]
  - name: poolers
    match: {role: pooler}
    replace: [nodeAffinity, podAntiAffinity, tolerations]
    nodeSelector: {pool: pooler, certified: "yes"}
    topologyPolicy: [spreadAcrossZones, onePerNode]
  - name: batch
    match: {kinds: [CronJob, Job]}
    topologySpreadConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]
  - name: linux
    enforce: true
    nodeSelector: {kubernetes.io/os: linux}
  - name: trial
    dryRun: true
    nodeSelector: {pool: next}

# Every field of the format, once.
apiVersion: berth.dev/v1
kind: Ruleset
pools:
  - name: gpu
    nodeLabel: pool=gpu
    taints: [nvidia.com/gpu=present:NoSchedule]
    reserved: true
    allow: {namespaces: [ml-*], namespaceSelector: {matchLabels: {team: ml}}}
  - {name: tenant, nodeLabel: acme.io/tenant, namespaceLabel: acme.io/tenant, taints: [dedicated:NoExecute]}
rules:
  - name: databases
    priority: 10
    enforce: true
    dryRun: true
    target: template
    match:
      application: [postgres]
      role: [database, pooler]
      instance: [main]
      kinds: [StatefulSet]
      namespaces: [team-*]
      selector:
        matchLabels: {tier: gold}
        matchExpressions: [{key: canary, operator: NotIn, values: ["true"]}]
      namespaceSelector: {matchLabels: {env: prod}}
      requests: [nvidia.com/*]
      images: [registry.example.com/*/postgres:*]
      selectsOn: [disk, kubernetes.io/os=linux]
      except: [{role: [backup]}, {selectsOn: [pool]}]
    pool: tenant
    nodeSelector: {pool: db}
    tolerations:
      - {key: dedicated, operator: Equal, value: db, effect: NoSchedule}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: disk, operator: In, values: [ssd]}
                - {key: cores, operator: Gt, values: ["4"]}
              matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            preference: {matchExpressions: [{key: rack, operator: In, values: [a]}]}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: topology.kubernetes.io/zone
            labelSelector:
              matchLabels: {app: cache}
              matchExpressions: [{key: tier, operator: Exists}]
            namespaces: [shared]
            namespaceSelector: {matchLabels: {env: prod}}
            matchLabelKeys: [shard, version]
            mismatchLabelKeys: [tenant]
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: batch}}}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: rack
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: db}}
        minDomains: 2
        nodeAffinityPolicy: Honor
        nodeTaintsPolicy: Honor
        matchLabelKeys: [version]
      - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: db}}}
    topologyPolicy: [spreadAcrossZones, onePerNode]
    topologyOptions: {zoneKey: example.com/hall, nodeKey: example.com/host, maxSkew: 2, minZones: 3}
    peerLabels: [app]
    replace: [tolerations]
profiles:
  - name: spot
    allow:
      namespaces: [batch]
      namespaceSelector: {matchLabels: {tier: batch}}
    tolerations: [{key: spot, operator: Exists}]
    shares: [{pool: gpu, min: 1, weight: 30, max: 200}, {pool: tenant, weight: 70, prefer: true}]
appSettings:
  nodeSelectorKeys: [disktype]
applications:
  - application: postgres
    selector: {matchLabels: {managed-by: acme}}
    instanceLabel: acme.io/cluster
    roles:
      - {name: pooler, selector: {matchLabels: {tier: proxy}}}
      - name: database
        votes: true
        primary: {selector: {matchLabels: {acme.io/leader: "true"}}, switchover: "acmectl switchover {instance}"}
    groupLabels: [acme.io/shard]
    reconciled: true
  - application: queue
    selector: {matchLabels: {app: queue}}
    roleLabel: acme.io/role

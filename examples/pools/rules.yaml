# One ruleset for a whole cluster: a default pool, GPUs, an amd64-only image, and any number of tenants.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pools
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    pools:
      - {name: general, nodeLabel: pool=general}
      - name: gpu
        nodeLabel: pool=gpu
        taints: [nvidia.com/gpu=present:NoSchedule]
        reserved: true
        allow: {namespaceSelector: {matchLabels: {team: ml}}}
      - name: tenant
        nodeLabel: example.com/tenant
        namespaceLabel: example.com/tenant
        taints: [dedicated:NoSchedule]
        reserved: true
    rules:
      - name: default-pool
        priority: -1
        match: {except: {selectsOn: [pool, kubernetes.io/os=windows]}}
        pool: general
      - {name: gpus, match: {requests: nvidia.com/gpu}, pool: gpu}
      - name: amd64-only
        match: {images: "registry.example.com/legacy/*"}
        nodeSelector: {kubernetes.io/arch: amd64}
      - name: tenants
        match: {namespaceSelector: {matchExpressions: [{key: example.com/tenant, operator: Exists}]}}
        pool: tenant
        enforce: true

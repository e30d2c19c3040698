# Zalando's operator gives poolers their database's node affinity and tolerations.
# These rules give each role its own nodes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: zalando
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules:
      - name: databases
        match: {namespaces: shop, application: postgres, role: database}
        nodeSelector: {pool: db, kubernetes.io/arch: arm64}
        tolerations: [{key: dedicated, value: db, effect: NoSchedule}]
        topologyPolicy: spreadAcrossZones
      - name: poolers
        match: {namespaces: shop, application: postgres, role: pooler}
        # Drop what the pooler inherits. Its own anti-affinity would also stop
        # two replicas on two nodes from rolling; onePerNode does not.
        replace: [nodeAffinity, podAntiAffinity, tolerations]
        nodeSelector: {pool: pooler, kubernetes.io/arch: amd64}
        tolerations: [{key: dedicated, value: pooler, effect: NoSchedule}]
        topologyPolicy: [preferSpreadAcrossZones, onePerNode]

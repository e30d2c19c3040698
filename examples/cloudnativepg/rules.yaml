# Opens the tainted database nodes to the namespace billing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloudnativepg
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules: []
    profiles:
      - name: database-nodes
        allow: {namespaces: billing}
        nodeSelector: {pool: db}
        tolerations: [{key: dedicated, value: db, effect: NoSchedule}]

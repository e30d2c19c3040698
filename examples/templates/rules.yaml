# Berth normally changes pods only. These two rules are written into the workload's template.
apiVersion: v1
kind: ConfigMap
metadata:
  name: templates
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules:
      # Editing this rule starts no rollout. The next change to the template takes it up.
      - name: templates-api
        match: {namespaces: templates, application: api}
        target: template
        nodeSelector: {pool: spot}
        tolerations: [{key: spot, operator: Exists}]
      # A DaemonSet matches only enforced rules and those that name its kind.
      - name: templates-exporter
        match: {namespaces: templates, kinds: DaemonSet}
        nodeSelector: {pool: pooler}
        tolerations: [{key: dedicated, value: pooler, effect: NoSchedule}]

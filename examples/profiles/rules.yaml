# The administrator offers placements by name, and an application's owner chooses with an annotation.
apiVersion: v1
kind: ConfigMap
metadata:
  name: profiles
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules: []
    profiles:
      - name: prefer-ssd
        allow: {}
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - weight: 100
                preference:
                  matchExpressions:
                    - {key: disktype, operator: In, values: [ssd]}
      - name: spot
        allow: {namespaces: "team-*"}
        nodeSelector: {pool: spot}
        tolerations: [{key: spot, operator: Exists}]

# Kusion's chart writes no scheduling fields. These rules supply them, with no fork.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kusion
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules:
      - name: kusion-server
        match: {application: kusion, role: kusion-server}
        nodeSelector: {app: kusion}
        tolerations: [{key: app, value: kusion, effect: NoSchedule}]
      - name: kusion-mysql
        match: {application: kusion, role: mysql}
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: node-type, operator: In, values: [storage-optimized]}
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              # With no labelSelector, the term selects the pod's peers.
              - weight: 100
                podAffinityTerm: {topologyKey: kubernetes.io/hostname}

# The four hard presets. Each has a soft form, such as preferSingleZone, that never leaves a pod Pending.
apiVersion: v1
kind: ConfigMap
metadata:
  name: presets
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules:
      - name: presets-pool
        match: {namespaces: presets}
        nodeSelector: {pool: general}
      - name: presets-web
        match: {namespaces: presets, application: web}
        topologyPolicy: spreadAcrossZones
      - name: presets-solver
        match: {namespaces: presets, application: solver}
        topologyPolicy: singleZone
      - name: presets-worker
        match: {namespaces: presets, application: worker}
        topologyPolicy: spreadAcrossNodes
      - name: presets-ingress
        match: {namespaces: presets, application: ingress}
        topologyPolicy: onePerNode

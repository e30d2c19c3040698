# A rule takes the pod spec's own scheduling fields, here on the node label example.com/rack.
apiVersion: v1
kind: ConfigMap
metadata:
  name: racks
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    rules:
      - name: racks-store
        match: {namespaces: racks, application: store}
        nodeSelector: {pool: general}
        topologySpreadConstraints:
          # With no labelSelector, the constraint counts the pod's peers.
          - {topologyKey: example.com/rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
      - name: racks-edge
        match:
          namespaces: racks
          selector: {matchLabels: {tier: edge}}
        nodeSelector: {pool: general}
        topologySpreadConstraints:
          # Counts two Deployments together.
          - topologyKey: example.com/rack
            maxSkew: 1
            whenUnsatisfiable: DoNotSchedule
            labelSelector: {matchLabels: {tier: edge}}
      - name: racks-cache
        match: {namespaces: racks, application: cache}
        affinity:
          # On fast disks, in the same rack as the proxy.
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: disktype, operator: In, values: [ssd]}
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - topologyKey: example.com/rack
                labelSelector: {matchLabels: {app: proxy}}

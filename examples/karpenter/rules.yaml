# Two replicas on on-demand nodes, and from there on 70% on spot. A Deployment needs the chart's balance.enabled.
apiVersion: v1
kind: ConfigMap
metadata:
  name: karpenter
  namespace: berth-system
  labels: {berth.dev/ruleset: "true"}
data:
  rules.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    pools:
      # Karpenter gives each of its nodes this label.
      - name: on-demand
        nodeLabel: karpenter.sh/capacity-type=on-demand
      # The taint is yours: put it in the spot NodePool, to keep other pods off.
      - name: spot
        nodeLabel: karpenter.sh/capacity-type=spot
        taints: [example.com/spot:NoSchedule]
    rules:
      - name: mostly-spot
        match: {namespaceSelector: {matchLabels: {example.com/capacity: mostly-spot}}}
        shares:
          - {pool: on-demand, min: 2, weight: 30}
          - {pool: spot, weight: 70}
        topologyPolicy: spreadAcrossZones

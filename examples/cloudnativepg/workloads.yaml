# Settings on an operator's own resource. Applying this needs CloudNativePG.
apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels: {berth.dev/enabled: "true"}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: billing
  namespace: billing
  annotations:
    berth.dev/topology-policy: spreadAcrossZones
    # The suffix limits a setting to one role: poolers stay off the database nodes.
    berth.dev/profile.database: database-nodes
spec:
  instances: 3
  storage: {size: 1Gi}

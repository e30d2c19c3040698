# The labels and scheduling fields that Zalando's operator writes for a cluster with a pooler.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: acid-orders
  namespace: shop
spec:
  replicas: 3
  serviceName: acid-orders
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {application: spilo, cluster-name: acid-orders}
  template:
    metadata:
      labels: {application: spilo, cluster-name: acid-orders, team: acid}
    spec:
      containers:
        - {name: postgres, image: "registry.k8s.io/pause:3.10"}
      tolerations:
        - {key: dedicated, operator: Equal, value: db, effect: NoSchedule}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: pool, operator: In, values: [db]}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {application: spilo, cluster-name: acid-orders, team: acid}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: acid-orders-pooler
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {application: db-connection-pooler, cluster-name: acid-orders, connection-pooler: acid-orders-pooler}
  template:
    metadata:
      labels:
        application: db-connection-pooler
        cluster-name: acid-orders
        connection-pooler: acid-orders-pooler
        spilo-role: master
        team: acid
    spec:
      containers:
        - {name: connection-pooler, image: "registry.k8s.io/pause:3.10"}
      tolerations:
        - {key: dedicated, operator: Equal, value: db, effect: NoSchedule}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: pool, operator: In, values: [db]}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {application: db-connection-pooler, cluster-name: acid-orders, connection-pooler: acid-orders-pooler}

# The two workloads of Kusion's chart, with the labels that it renders.
apiVersion: v1
kind: Namespace
metadata:
  name: kusion
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kusion-server
  namespace: kusion
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kusion
      app.kubernetes.io/instance: kusion
      app.kubernetes.io/component: kusion-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kusion
        app.kubernetes.io/instance: kusion
        app.kubernetes.io/component: kusion-server
    spec:
      containers:
        - {name: kusion-server, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mysql
  namespace: kusion
spec:
  replicas: 1
  serviceName: mysql
  selector:
    matchLabels:
      app.kubernetes.io/name: kusion
      app.kubernetes.io/instance: kusion
      app.kubernetes.io/component: mysql
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kusion
        app.kubernetes.io/instance: kusion
        app.kubernetes.io/component: mysql
    spec:
      containers:
        - {name: mysql, image: "registry.k8s.io/pause:3.10"}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}

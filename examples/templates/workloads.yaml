apiVersion: v1
kind: Namespace
metadata:
  name: templates
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: templates
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - {name: api, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: exporter
  namespace: templates
spec:
  selector:
    matchLabels: {app: exporter}
  template:
    metadata:
      labels: {app: exporter}
    spec:
      containers:
        - {name: exporter, image: "registry.k8s.io/pause:3.10"}

apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels: {berth.dev/enabled: "true", example.com/capacity: mostly-spot}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: storefront
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: "registry.k8s.io/pause:3.10"}

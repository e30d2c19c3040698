apiVersion: v1
kind: Namespace
metadata:
  name: presets
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: presets
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: solver
  namespace: presets
spec:
  replicas: 3
  selector:
    matchLabels: {app: solver}
  template:
    metadata:
      labels: {app: solver}
    spec:
      containers:
        - {name: solver, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: presets
spec:
  replicas: 8
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - {name: worker, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingress
  namespace: presets
spec:
  replicas: 4
  selector:
    matchLabels: {app: ingress}
  template:
    metadata:
      labels: {app: ingress}
    spec:
      containers:
        - {name: ingress, image: "registry.k8s.io/pause:3.10"}

apiVersion: v1
kind: Namespace
metadata:
  name: racks
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  namespace: racks
spec:
  replicas: 4
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - {name: store, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
  namespace: racks
spec:
  replicas: 1
  selector:
    matchLabels: {app: proxy}
  template:
    metadata:
      labels: {app: proxy, tier: edge}
    spec:
      containers:
        - {name: proxy, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  namespace: racks
spec:
  replicas: 3
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway, tier: edge}
    spec:
      containers:
        - {name: gateway, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: racks
spec:
  replicas: 3
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - {name: cache, image: "registry.k8s.io/pause:3.10"}

apiVersion: v1
kind: Namespace
metadata:
  name: research
  labels: {berth.dev/enabled: "true", team: ml}
---
apiVersion: v1
kind: Namespace
metadata:
  name: red
  labels: {berth.dev/enabled: "true", example.com/tenant: red}
---
apiVersion: v1
kind: Namespace
metadata:
  name: blue
  labels: {berth.dev/enabled: "true", example.com/tenant: blue}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
  namespace: research
spec:
  replicas: 2
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      containers:
        - {name: main, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
  namespace: research
spec:
  replicas: 2
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      containers:
        - name: main
          image: "registry.k8s.io/pause:3.10"
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
  namespace: research
spec:
  replicas: 2
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      containers:
        - {name: main, image: "registry.example.com/legacy/billing:7"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  namespace: red
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - {name: main, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  namespace: blue
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - {name: main, image: "registry.k8s.io/pause:3.10"}

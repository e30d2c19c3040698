apiVersion: v1
kind: Namespace
metadata:
  name: team-search
  labels: {berth.dev/enabled: "true"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: team-search
  annotations:
    berth.dev/profile: prefer-ssd
spec:
  replicas: 3
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      containers:
        - {name: indexer, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: team-search
  annotations:
    berth.dev/profile: spot
spec:
  schedule: "0 3 1 1 *"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: report}
        spec:
          restartPolicy: Never
          containers:
            - {name: report, image: "registry.k8s.io/pause:3.10"}

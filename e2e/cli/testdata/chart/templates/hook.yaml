apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install
spec:
  template:
    metadata:
      labels: {app: web, component: migrate}
    spec:
      restartPolicy: Never
      containers:
        - {name: migrate, image: "registry.k8s.io/pause:3.10"}

# A Helm 4 post-renderer that runs `berth mutate`. berth must be on PATH.
#
#   helm plugin install deploy/helm/post-renderer
#   helm install app ./chart --post-renderer berth --post-renderer-args --rules=rules.yaml
apiVersion: v1
type: postrenderer/v1
name: berth
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: berth
      args: [mutate]

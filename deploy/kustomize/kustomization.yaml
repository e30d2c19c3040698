# The chart with its default values. Arguments and selectors name berth-system
# too, so `namespace:` cannot move it: render the chart for another namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - berth.yaml

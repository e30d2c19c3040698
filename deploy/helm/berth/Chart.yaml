apiVersion: v2
name: berth
description: An admission webhook that places pods by application and role.
type: application
# `make dist` replaces both versions with the build's.
version: 0.1.0
appVersion: v0.1.0
# The DaemonSet exemption needs matchConditions.
# 1.30 drops matchLabelKeys from pod affinity, which would stall the rollout of a template with onePerNode.
kubeVersion: ">=1.31.0-0"
home: https://github.com/berth-k8s/berth
keywords: [scheduling, placement, admission-webhook, topology]

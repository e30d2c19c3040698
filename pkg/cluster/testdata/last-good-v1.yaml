# A broken ruleset ConfigMap, and the copy of its last valid data.
items:
  - metadata:
      name: databases
      namespace: berth-system
      uid: 0b6c1f0e-5d0a-4c57-9a3e-2f4f6f1c7d11
      resourceVersion: "912"
      labels:
        berth.dev/ruleset: "true"
    data:
      rules.yaml: "rules: ["
  - metadata:
      name: databases-last-good-ce090ef8d2
      namespace: berth-system
      labels:
        berth.dev/last-good: v1
      annotations:
        berth.dev/source-uid: 0b6c1f0e-5d0a-4c57-9a3e-2f4f6f1c7d11
        berth.dev/source-version: "407"
      ownerReferences:
        - {apiVersion: v1, kind: ConfigMap, name: databases, uid: 0b6c1f0e-5d0a-4c57-9a3e-2f4f6f1c7d11}
    data:
      rules.yaml: |
        apiVersion: berth.dev/v1
        kind: Ruleset
        rules:
          - name: poolers
            match: {application: postgres, role: pooler}
            nodeSelector: {pool: pooler}

# Generated from the Helm chart by `make kustomize`. DO NOT EDIT.
---
# Source: berth/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
value: 1000000000
description: For Berth, which other pods wait for.

---
# Source: berth/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
spec:
  maxUnavailable: 1
  # A replica that is not ready serves nobody, and must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"

---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
rules:
  # Settings, and what the guards check.
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  # Pods' owners.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch]
  # Application objects.
  - apiGroups: [acid.zalan.do]
    resources: [postgresqls]
    verbs: [get, list, watch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters]
    verbs: [get, list, watch]
  - apiGroups: [clickhouse-keeper.altinity.com]
    resources: [clickhousekeeperinstallations]
    verbs: [get, list, watch]
  - apiGroups: [clickhouse.altinity.com]
    resources: [clickhouseinstallations]
    verbs: [get, list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [databases.spotahome.com]
    resources: [redisfailovers]
    verbs: [get, list, watch]
  - apiGroups: [elasticsearch.k8s.elastic.co]
    resources: [elasticsearches]
    verbs: [get, list, watch]
  - apiGroups: [k8s.mariadb.com]
    resources: [mariadbs]
    verbs: [get, list, watch]
  - apiGroups: [kafka.strimzi.io]
    resources: [kafkas]
    verbs: [get, list, watch]
  - apiGroups: [kamaji.clastix.io]
    resources: [tenantcontrolplanes]
    verbs: [get, list, watch]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get, list, watch]
  - apiGroups: [opensearch.opster.io]
    resources: [opensearchclusters]
    verbs: [get, list, watch]
  - apiGroups: [opensearch.org]
    resources: [opensearchclusters]
    verbs: [get, list, watch]
  - apiGroups: [postgres-operator.crunchydata.com]
    resources: [postgresclusters]
    verbs: [get, list, watch]
  - apiGroups: [upstream.pgv2.percona.com]
    resources: [postgresclusters]
    verbs: [get, list, watch]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [psmdb.percona.com]
    resources: [perconaservermongodbs]
    verbs: [get, list, watch]
  - apiGroups: [rabbitmq.com]
    resources: [rabbitmqclusters]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To inject the CA bundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get, watch, patch]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
rules:
  # Rulesets, and the copies of their last valid content.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # The CA. Berth creates it by server-side apply, so the name limits that too.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-ca]
    verbs: [get, watch, create, patch, update]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"

---
# Source: berth/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
spec:
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
      protocol: TCP
    - name: ops
      port: 8080
      targetPort: ops
      protocol: TCP

---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: v0.1.0
    spec:
      serviceAccountName: berth
      priorityClassName: "berth"
      # The delay, then time for the requests in flight.
      terminationGracePeriodSeconds: 45
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
      containers:
        - name: berth
          image: "ghcr.io/berth-k8s/berth:v0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:9443
            - --ops-listen=:8080
            - --namespace=berth-system
            - --namespaces=labelled
            - --cozystack=false
            - --shutdown-delay=10s
            - --max-staleness=2m
            - --ca-secret=berth-ca
            - --service=berth
            - --webhook-configuration=berth
            - --ca-validity=87600h
            - --leaf-validity=2160h
          env:
            - name: BERTH_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          ports:
            - name: webhook
              containerPort: 9443
              protocol: TCP
            - name: ops
              containerPort: 8080
              protocol: TCP
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true

---
# Source: berth/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
  annotations:
    # Otherwise AKS rewrites the namespace selectors, and Helm 4's next upgrade conflicts.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.berth.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "berth-system"
        name: berth
        port: 443
        path: /mutate
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      # Never UPDATE: with Berth down, that would block a database's failover.
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: berth.dev/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    matchConditions:
      # The network plugin must start before Berth can. Anyone can forge an
      # owner, so the requester counts too.
      - name: not-from-a-daemonset
        expression: >-
          !(request.userInfo.username in
          ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']
          && has(object.metadata.ownerReferences)
          && object.metadata.ownerReferences.exists(o,
          o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet' && has(o.controller) && o.controller))
  # A stored template's record vouches for its pods', so Berth must have checked
  # it. Coming first, this does not see the record that the next one writes.
  - name: records.berth.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "berth-system"
        name: berth
        port: 443
        path: /mutate
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    reinvocationPolicy: Never
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: berth.dev/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    matchConditions:
      # Berth does not check the record of a workload that has a controller,
      # so losing the controller counts too.
      - name: brings-a-record
        expression: >-
          object.spec.?jobTemplate.spec.orValue(object.spec).?template.?metadata.?annotations[?'berth.dev/record'].orValue('') != '' && (request.operation == 'CREATE'
          || object.spec.?jobTemplate.spec.orValue(object.spec).?template.?metadata.?annotations[?'berth.dev/record'].orValue('')
          != oldObject.spec.?jobTemplate.spec.orValue(oldObject.spec).?template.?metadata.?annotations[?'berth.dev/record'].orValue('')
          || oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
          && !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)))
  - name: workloads.berth.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "berth-system"
        name: berth
        port: 443
        path: /mutate
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: berth.dev/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    matchConditions:
      - name: not-a-daemonsets-template
        expression: >-
          request.kind.kind != 'DaemonSet' || !(request.operation == 'CREATE' || object.spec.template != oldObject.spec.template)
  # A DaemonSet's pods never pass through Berth, so its template must.
  - name: daemonsets.berth.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "berth-system"
        name: berth
        port: 443
        path: /mutate
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: berth.dev/enabled
          operator: In
          values: ["true"]
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    matchConditions:
      - name: writes-the-template
        expression: >-
          request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
---
# Source: berth/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "v0.1.0"
  annotations:
    # Otherwise AKS rewrites the namespace selectors, and Helm 4's next upgrade conflicts.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: rulesets.berth.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: "berth-system"
        name: berth
        port: 443
        path: /validate
    # Rules can be written before Berth first runs, and mended while it is down.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "berth-system"
    objectSelector:
      matchLabels:
        berth.dev/ruleset: "true"

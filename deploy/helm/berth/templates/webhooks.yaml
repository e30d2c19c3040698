{{- if .Values.webhook.enabled -}}
{{- $writesTemplate := "request.operation == 'CREATE' || object.spec.template != oldObject.spec.template" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: pods.berth.dev
    {{- include "berth.webhookClient" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "berth.podFailurePolicy" . }}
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
      {{- include "berth.namespaceSelector" . | nindent 6 }}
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
    {{- include "berth.webhookClient" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "berth.podFailurePolicy" . }}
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
      {{- include "berth.namespaceSelector" . | nindent 6 }}
    matchConditions:
      # Berth does not check the record of a workload that has a controller,
      # so losing the controller counts too.
      - name: brings-a-record
        expression: >-
          {{ include "berth.recordOf" "object" }} != '' && (request.operation == 'CREATE'
          || {{ include "berth.recordOf" "object" }}
          != {{ include "berth.recordOf" "oldObject" }}
          || {{ include "berth.hasController" "oldObject" }}
          && !{{ include "berth.hasController" "object" }})
  - name: workloads.berth.dev
    {{- include "berth.webhookClient" (list . "/mutate") | nindent 4 }}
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
      {{- include "berth.namespaceSelector" . | nindent 6 }}
    matchConditions:
      - name: not-a-daemonsets-template
        expression: >-
          request.kind.kind != 'DaemonSet' || !({{ $writesTemplate }})
  # A DaemonSet's pods never pass through Berth, so its template must.
  - name: daemonsets.berth.dev
    {{- include "berth.webhookClient" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "berth.podFailurePolicy" . }}
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets]
        scope: Namespaced
    namespaceSelector:
      {{- include "berth.namespaceSelector" . | nindent 6 }}
    matchConditions:
      - name: writes-the-template
        expression: >-
          {{ $writesTemplate }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: rulesets.berth.dev
    {{- include "berth.webhookClient" (list . "/validate") | nindent 4 }}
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
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    objectSelector:
      matchLabels:
        berth.dev/ruleset: "true"
{{- end }}

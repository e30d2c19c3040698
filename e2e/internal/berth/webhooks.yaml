{{- define "namespaces" }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Namespace }}]}
        {{- if .AllNamespaces }}
        - {key: berth.dev/enabled, operator: NotIn, values: ["false"]}
        {{- else }}
        - {key: berth.dev/enabled, operator: In, values: ["true"]}
        {{- end }}
{{- end }}
{{- define "writesTemplate" }}request.operation == 'CREATE' || object.spec.template != oldObject.spec.template{{ end }}
{{- define "recordOf" }}{{ . }}.spec.?jobTemplate.spec.orValue({{ . }}.spec).?template.?metadata.?annotations[?'berth.dev/record'].orValue(''){{ end }}
{{- define "hasController" }}{{ . }}.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)){{ end }}
{{- define "call" }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: berth}
webhooks:
  - name: pods.berth.dev
    clientConfig: {url: "{{ .URL }}/mutate", caBundle: {{ .CABundle }}}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    failurePolicy: {{ if .FailOpen }}Ignore{{ else }}Fail{{ end }}
    reinvocationPolicy: IfNeeded
    {{- template "call" }}
    {{- template "namespaces" . }}
  - name: records.berth.dev
    clientConfig: {url: "{{ .URL }}/mutate", caBundle: {{ .CABundle }}}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
    matchConditions:
      - name: brings-a-record
        expression: >-
          {{ template "recordOf" "object" }} != '' && (request.operation == 'CREATE'
          || {{ template "recordOf" "object" }} != {{ template "recordOf" "oldObject" }}
          || {{ template "hasController" "oldObject" }} && !{{ template "hasController" "object" }})
    failurePolicy: {{ if .FailOpen }}Ignore{{ else }}Fail{{ end }}
    {{- template "call" }}
    {{- template "namespaces" . }}
  - name: workloads.berth.dev
    clientConfig: {url: "{{ .URL }}/mutate", caBundle: {{ .CABundle }}}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs]}
    matchConditions:
      - name: not-a-daemonsets-template
        expression: request.kind.kind != 'DaemonSet' || !({{ template "writesTemplate" }})
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- template "call" }}
    {{- template "namespaces" . }}
  - name: daemonsets.berth.dev
    clientConfig: {url: "{{ .URL }}/mutate", caBundle: {{ .CABundle }}}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets]}
    matchConditions:
      - name: writes-the-template
        expression: {{ template "writesTemplate" }}
    failurePolicy: {{ if .FailOpen }}Ignore{{ else }}Fail{{ end }}
    reinvocationPolicy: IfNeeded
    {{- template "call" }}
    {{- template "namespaces" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: berth}
webhooks:
  - name: rulesets.berth.dev
    clientConfig: {url: "{{ .URL }}/validate", caBundle: {{ .CABundle }}}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
    failurePolicy: Ignore
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Namespace }}}}
    objectSelector: {matchLabels: {berth.dev/ruleset: "true"}}
    {{- template "call" }}

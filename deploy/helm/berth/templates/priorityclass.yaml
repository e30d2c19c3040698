{{- if not .Values.priorityClass.name -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
value: {{ int64 .Values.priorityClass.value }}
description: For Berth, which other pods wait for.
{{- end }}

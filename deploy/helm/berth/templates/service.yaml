apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "berth.selectorLabels" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.service.port }}
      targetPort: webhook
      protocol: TCP
    - name: ops
      port: {{ .Values.ports.ops }}
      targetPort: ops
      protocol: TCP

{{- $name := include "berth.name" . -}}
{{- $tlsSecret := include "berth.tlsSecret" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- with .Values.strategy }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
      # There may be no further node with the ports free.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ default $name .Values.priorityClass.name | quote }}
      # The delay, then time for the requests in flight.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range $key, $action := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $action }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "berth.selectorLabels" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: berth
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:{{ .Values.ports.webhook }}
            - --ops-listen=:{{ .Values.ports.ops }}
            - --namespace={{ .Release.Namespace }}
            - --namespaces={{ .Values.namespaces }}
            {{- with .Values.excludeNamespaces }}
            - --exclude-namespaces={{ join "," . }}
            {{- end }}
            - --cozystack={{ .Values.cozystack }}
            {{- if (.Values.balance).enabled }}
            - --balance
            {{- end }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            {{- with .Values.maxStaleness }}
            - --max-staleness={{ . }}
            {{- end }}
            {{- if $tlsSecret }}
            - --cert-dir=/etc/berth/tls
            {{- else }}
            - --ca-secret={{ $name }}-ca
            - --service={{ $name }}
            - --webhook-configuration={{ $name }}
            - --ca-validity={{ .Values.certs.caValidity }}
            - --leaf-validity={{ .Values.certs.leafValidity }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: BERTH_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
              protocol: TCP
            - name: ops
              containerPort: {{ .Values.ports.ops }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- if $tlsSecret }}
          volumeMounts:
            - name: tls
              mountPath: /etc/berth/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ $tlsSecret | quote }}
          {{- end }}

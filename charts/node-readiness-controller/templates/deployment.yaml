apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nrc.fullname" . }}-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "nrc.managerLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "nrc.managerLabels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nrc.serviceAccountName" . }}
      terminationGracePeriodSeconds: 10
      {{- include "nrc.pod" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: manager
          {{- include "nrc.container" . | nindent 10 }}
          args:
            - --health-probe-bind-address={{ .Values.healthProbeBindAddress }}
            - --leader-elect={{ .Values.leaderElection.enabled }}
            - --kube-api-qps={{ .Values.controller.kubeAPIQPS }}
            - --kube-api-burst={{ .Values.controller.kubeAPIBurst }}
            - --node-concurrent-reconciles={{ .Values.controller.nodeConcurrentReconciles }}
            - --rule-concurrent-reconciles={{ .Values.controller.ruleConcurrentReconciles }}
            {{- if .Values.metrics.enabled }}
            - --metrics-bind-address={{ .Values.metrics.bindAddress }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --enable-webhook
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --webhook-cert-dir=/etc/webhook
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: health, containerPort: {{ include "nrc.port" .Values.healthProbeBindAddress }}}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ include "nrc.port" .Values.metrics.bindAddress }}}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          livenessProbe: {{- toYaml .Values.livenessProbe | nindent 12 }}
          readinessProbe: {{- toYaml .Values.readinessProbe | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.webhook.enabled }}
            - {name: webhook-certificate, mountPath: /etc/webhook, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.webhook.enabled }}
        - name: webhook-certificate
          secret:
            secretName: {{ include "nrc.fullname" . }}-webhook
        {{- end }}

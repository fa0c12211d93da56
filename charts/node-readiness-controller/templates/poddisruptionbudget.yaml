{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nrc.fullname" . }}-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "nrc.managerLabels" . | nindent 6 }}
{{- end }}

{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nrc.fullname" . }}-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
spec:
  selector: {{- include "nrc.managerLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ include "nrc.port" .Values.metrics.bindAddress }}
      targetPort: metrics
{{- end }}

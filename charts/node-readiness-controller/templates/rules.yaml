{{- range .Values.nodeReadinessRules }}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: {{ quote .name }}
  labels: {{- include "nrc.labels" $ | nindent 4 }}
spec: {{- omit . "name" | toYaml | nindent 2 }}
{{- end }}

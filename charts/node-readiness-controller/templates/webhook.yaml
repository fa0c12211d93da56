{{- if and .Values.validatingWebhook.enabled (not .Values.webhook.enabled) }}
{{- fail "validatingWebhook.enabled needs webhook.enabled: with nothing serving, every rule would be refused." }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "nrc.fullname" .) }}
{{- /* An upgrade keeps the certificate, which the running pods have loaded. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $authority := genCA "node-readiness-controller" 3650 }}
{{- $served := genSignedCert $name nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $served.Cert) "tls.key" (b64enc $served.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $tls | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
spec:
  selector: {{- include "nrc.managerLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- if .Values.validatingWebhook.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "nrc.labels" . | nindent 4 }}
webhooks:
  - name: vnodereadinessrule.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      caBundle: {{ index $tls "ca.crt" }}
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace }}
        path: /validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinessrules]
        operations: [CREATE, UPDATE]
    {{- if .Values.nodeReadinessRules }}
    # Helm creates the release's own rules before any pod can answer for them.
    matchConditions:
      - name: not-created-by-this-release
        expression: >-
          request.operation != 'CREATE' ||
          object.metadata.?annotations[?'meta.helm.sh/release-name'].orValue('') != '{{ .Release.Name }}'
    {{- end }}
{{- end }}
{{- end }}

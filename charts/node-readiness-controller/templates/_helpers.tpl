{{/* Short enough for the longest suffix to fit in 63 characters. */}}
{{- define "nrc.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "nrc.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "nrc.fullname" .) "default") -}}
{{- end }}

{{/* The name label ignores nameOverride: the duplicate-install guard finds other copies by it. */}}
{{- define "nrc.releaseLabels" -}}
app.kubernetes.io/name: node-readiness-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nrc.managerLabels" -}}
{{ include "nrc.releaseLabels" . }}
app.kubernetes.io/component: manager
{{- end }}

{{- define "nrc.ownLabels" -}}
{{ include "nrc.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The chart's own win over commonLabels. */}}
{{- define "nrc.labels" -}}
{{ merge (include "nrc.ownLabels" . | fromYaml) (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* The port of an address such as ":8081". */}}
{{- define "nrc.port" -}}
{{- splitList ":" . | last -}}
{{- end }}

{{/* What the controller's pod and the clean-up hook's have in common. */}}
{{- define "nrc.pod" -}}
{{- pick .Values "imagePullSecrets" "priorityClassName" "tolerations" "nodeSelector" "affinity" | toYaml }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- end }}

{{- define "nrc.container" -}}
{{- $tagged := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
image: {{ .Values.image.reference | default $tagged | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

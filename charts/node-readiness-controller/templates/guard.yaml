{{- /*
Refuses a second installation. It looks for a running copy, not for the CRD: Helm applies crds/
before it renders this file and leaves the CRD on uninstall, so the CRD proves nothing.
*/ -}}
{{- if and .Release.IsInstall .Values.crds.preInstallCheck }}
{{- range (lookup "apps/v1" "Deployment" "" "").items }}
{{- $isCopy := eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "node-readiness-controller" }}
{{- $release := dig "annotations" "meta.helm.sh/release-name" "" .metadata }}
{{- $isOurs := and (eq $release $.Release.Name) (eq .metadata.namespace $.Release.Namespace) }}
{{- if and $isCopy (not $isOurs) }}
{{- fail (printf "node-readiness-controller is already installed: Deployment %s/%s. Two copies would manage the same taints. Upgrade or remove that one, or install anyway with --set crds.preInstallCheck=false." .metadata.namespace .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}

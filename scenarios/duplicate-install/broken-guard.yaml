{{- /* The first guard: where the CRD exists, it concludes that the controller is installed. */ -}}
{{- $name := "nodereadinessrules.readiness.node.x-k8s.io" }}
{{- if and .Release.IsInstall .Values.crds.preInstallCheck }}
{{- if lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- fail (printf "node-readiness-controller is already installed: the CRD %s exists." $name) }}
{{- end }}
{{- end }}

apiVersion: v1
kind: ConfigMap
metadata: {name: widgets}
data: {chartVersion: "{{ .Chart.Version }}"}

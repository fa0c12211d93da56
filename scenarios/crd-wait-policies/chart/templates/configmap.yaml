apiVersion: v1
kind: ConfigMap
metadata: {name: gadgets}
data: {chartVersion: "{{ .Chart.Version }}"}

nameOverride: ""
fullnameOverride: ""
commonLabels: {}

replicaCount: 1

image:
  # Built from controller/Dockerfile.
  repository: node-readiness-controller
  # The chart's appVersion if empty.
  tag: ""
  # A whole reference. It wins over repository and tag.
  reference: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each item is a name and the fields of a rule's spec.
nodeReadinessRules: []

crds:
  # Refuse to install where another copy of the controller is deployed.
  preInstallCheck: true

cleanupHook:
  # On uninstall, first delete every rule in the cluster, while the controller can still remove
  # their taints and finalizers.
  enabled: true

controller:
  # -1 is unthrottled.
  kubeAPIQPS: -1
  kubeAPIBurst: -1
  nodeConcurrentReconciles: 8
  ruleConcurrentReconciles: 1
extraArgs: []

leaderElection:
  enabled: true

healthProbeBindAddress: ":8081"

metrics:
  # Plain HTTP, behind a Service.
  enabled: false
  bindAddress: ":8443"

webhook:
  # Serve the validating webhook, with a certificate that the chart makes.
  enabled: false
  port: 9443
validatingWebhook:
  # Have the API server call it.
  enabled: false

rbac:
  create: true
  eventsApiGroups: ["", events.k8s.io]
serviceAccount:
  create: true
  name: ""
  annotations: {}

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

resources:
  requests: {cpu: 10m, memory: 96Mi}
  limits: {cpu: 500m, memory: 256Mi}

livenessProbe:
  httpGet: {path: /healthz, port: health}
  initialDelaySeconds: 15
  periodSeconds: 20
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 2
  timeoutSeconds: 5

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

priorityClassName: system-cluster-critical
# The controller must be able to run on the nodes that it has tainted.
tolerations:
  - {operator: Exists, effect: NoSchedule}
  - {operator: Exists, effect: NoExecute}
nodeSelector: {}
affinity: {}
topologySpreadConstraints: []

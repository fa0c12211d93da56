apiVersion: devenv/v1
kind: Scenario
name: crash-loses-bootstrap-mark
description: >-
  The controller releases a node in one patch, and marks it as bootstrapped in a second. If it dies
  between them, the node is never marked, and is tainted again when its condition next fails. The
  bug is re-enacted by the controller's flag.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/207
environment: ../../devenv.yaml
variants:
  before-fix: {vars: {flags: [--reenact=bootstrap-mark-lost]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: Hold the worker back until its network has come up once
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
      spec:
        enforcementMode: bootstrap-only
        conditions: [{type: example.io/NetworkReady, requiredStatus: "True"}]
        nodeSelector: {matchLabels: {kubernetes.io/hostname: "${cluster}-worker"}}
        taint: &taint {key: readiness.k8s.io/bootstrapped, effect: NoSchedule}
  - name: The worker is tainted
    expect: &tainted
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: [*taint]}}
  - name: The controller is to die as soon as the server has taken its next patch of a node
    fault: {component: controller, when: {verb: patch, resource: nodes}, do: crash}
  - name: The network comes up
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "True"}]}
    subresource: status
  - name: The worker is released
    expect: &released
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}
  - name: The controller is back, and has found the worker untainted
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      status: {nodeEvaluations: [{nodeName: "${cluster}-worker", taintStatus: Absent}]}
  - name: Later the network fails, which a bootstrap-only rule should ignore
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "False"}]}
    subresource: status
reproduced:
  - name: The worker is tainted again
    expect: *tainted
fixed:
  - name: The worker stays released
    expect: *released
    for: 2s
accept:
  - kind: Node
    field: metadata.annotations["readiness.k8s.io/bootstrap-completed-*"]
    after: [edit, hold, skip]
    reason: A mark outlasts its rule, and a rule that never saw the node ready leaves none.

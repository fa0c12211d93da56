apiVersion: devenv/v1
kind: Scenario
name: stale-bootstrap-marks
description: >-
  A node that has passed a bootstrap-only rule is marked with the rule's name. A later rule of
  that name taints the node, and then skips it for that mark, so it is never released. The bug is
  re-enacted by the controller's flag.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/247
environment: ../../devenv.yaml
variants:
  before-fix: {vars: {flags: [--reenact=stale-bootstrap-marks]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: Hold every worker back until its network has come up once
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
      spec:
        enforcementMode: bootstrap-only
        conditions: [{type: example.io/NetworkReady, requiredStatus: "True"}]
        nodeSelector: &workers
          matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
        taint: &taint {key: readiness.k8s.io/bootstrapped, effect: NoSchedule}
  - name: The worker is tainted
    expect: &tainted
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: [*taint]}}
  - name: Its network comes up
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "True"}]}
    subresource: status
  - name: The worker is released
    expect: &released
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}
  - name: Someone deletes the rule, since its conditions cannot be edited
    delete: &rule
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
  - name: They create it again, to demand a security agent, which the worker lacks
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
      spec:
        enforcementMode: bootstrap-only
        conditions: [{type: example.io/SecurityAgentReady, requiredStatus: "True"}]
        nodeSelector: *workers
        taint: *taint
  - name: The controller catches up with the new rule
    expect: *rule
    observed: true
  - name: The worker is tainted again
    expect: *tainted
  - name: Its security agent comes up
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/SecurityAgentReady, status: "True"}]}
    subresource: status
reproduced:
  - name: The worker stays tainted
    expect: *tainted
    for: 1s
  - name: It bears the old rule's mark, which holds nothing but the name
    expect:
      apiVersion: v1
      kind: Node
      metadata: {annotations: {readiness.k8s.io/bootstrap-completed-bootstrap: {$not: null}}}
fixed:
  - name: The worker is released
    expect: *released
accept:
  - kind: Node
    field: metadata.annotations["readiness.k8s.io/bootstrap-completed-*"]
    after: [edit, hold, skip]
    reason: A mark outlasts its rule, and a rule that never saw the node ready leaves none.

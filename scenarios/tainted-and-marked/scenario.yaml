apiVersion: devenv/v1
kind: Scenario
name: tainted-and-marked
description: >-
  The controller marks a node as bootstrapped because its cache shows the node ready and untainted,
  and the patch does not check that this still holds. A node that has been tainted meanwhile is
  skipped from then on, and keeps the taint. In the report that taint came from a race within the
  controller; a late watch opens the same gap every time. The bug is re-enacted by the controller's
  flag.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/382
environment: ../../devenv.yaml
variants:
  before-fix: {vars: {flags: [--reenact=tainted-and-marked]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: The worker's network is up
    patch: &network-up
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "True"}]}
    subresource: status
  - name: Try out a rule that holds nodes back until their network has come up once
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
      spec:
        dryRun: true
        enforcementMode: bootstrap-only
        conditions: [{type: example.io/NetworkReady, requiredStatus: "True"}]
        nodeSelector: {matchLabels: {kubernetes.io/hostname: "${cluster}-worker"}}
        taint: &taint {key: readiness.k8s.io/bootstrapped, effect: NoSchedule}
  - name: The controller finds the worker ready
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      status: {dryRunResults: {affectedNodes: 1, taintsToAdd: 0}}
  - name: The controller's news of nodes falls behind
    fault: {component: controller, when: {resource: nodes}, do: hold}
  - name: The network fails
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "False"}]}
    subresource: status
  - name: Its agent taints the worker, and leaves the release to the rule
    patch: &tainted
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: [*taint]}}
  - name: Enforce the rule
    patch:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: bootstrap}
      spec: {dryRun: false}
  - name: The controller tries to mark the worker
    expect:
      {apiVersion: devenv/v1, kind: Request, component: controller, verb: patch, resource: nodes}
  - name: Its news catches up
    heal: controller
  - name: The network comes up again
    patch: *network-up
    subresource: status
reproduced:
  - name: The worker stays tainted
    expect: *tainted
    for: 2s
fixed:
  - name: The worker is released
    expect: {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}
accept:
  - kind: Node
    field: metadata.annotations["readiness.k8s.io/bootstrap-completed-*"]
    after: [edit, hold, skip]
    reason: A mark outlasts its rule, and a rule that never saw the node ready leaves none.

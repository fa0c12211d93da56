apiVersion: devenv/v1
kind: Scenario
name: failed-write-not-retried
description: >-
  When the API server refuses one patch, the controller logs the error and reports success. Nothing
  brings it back to the node, which is ready and stays tainted. The bug is re-enacted by the
  controller's flag.
source: https://github.com/kubernetes-sigs/node-readiness-controller/pull/222
environment: ../../devenv.yaml
variants:
  before-fix: {vars: {flags: [--reenact=failed-write-not-retried]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: Hold the worker back while its network is down
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: network}
      spec:
        enforcementMode: continuous
        conditions: [{type: example.io/NetworkReady, requiredStatus: "True"}]
        nodeSelector: {matchLabels: {kubernetes.io/hostname: "${cluster}-worker"}}
        taint: &taint {key: readiness.k8s.io/network-ready, effect: NoSchedule}
  - name: The controller has tainted the worker
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      status: {nodeEvaluations: [{nodeName: "${cluster}-worker", taintStatus: Present}]}
  - name: The server is to refuse the controller's next patch of a node
    fault: {component: controller, when: {verb: patch, resource: nodes}, do: refuse, code: 500}
  - name: The network comes up
    patch:
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      status: {conditions: [{type: example.io/NetworkReady, status: "True"}]}
    subresource: status
  - name: The controller tries to release the worker, and is refused
    expect:
      {apiVersion: devenv/v1, kind: Request, component: controller, resource: nodes, code: 500}
reproduced:
  - name: The worker stays tainted
    expect:
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: [*taint]}}
    for: 2s
fixed:
  - name: It tries again, and the worker is released
    expect: {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}

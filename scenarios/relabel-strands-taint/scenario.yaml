apiVersion: devenv/v1
kind: Scenario
name: relabel-strands-taint
description: >-
  A tainted node that is relabelled out of a rule's selector keeps the taint, which no rule will
  now remove, and so takes no pods. The bug is re-enacted by the controller's flag.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/235
environment: ../../devenv.yaml
vars:
  podImage: registry.k8s.io/pause:3.10
variants:
  before-fix: {vars: {flags: [--reenact=relabel-strands-taint]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: Require a driver in the gpu pool, and only a ready kubelet in the general pool
    apply:
      - apiVersion: readiness.node.x-k8s.io/v1alpha1
        kind: NodeReadinessRule
        metadata: {name: gpu}
        spec:
          enforcementMode: continuous
          conditions: [{type: example.io/DriverReady, requiredStatus: "True"}]
          nodeSelector: {matchLabels: {pool: gpu}}
          taint: &taint {key: readiness.k8s.io/driver-ready, effect: NoSchedule}
      - apiVersion: readiness.node.x-k8s.io/v1alpha1
        kind: NodeReadinessRule
        metadata: {name: general}
        spec:
          enforcementMode: continuous
          conditions: [{type: Ready, requiredStatus: "True"}]
          nodeSelector: {matchLabels: {pool: general}}
          taint: {key: readiness.k8s.io/kubelet-ready, effect: NoSchedule}
  - name: The worker joins the gpu pool
    patch: {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker", labels: {pool: gpu}}}
  - name: It has no driver, so it is tainted
    expect: &tainted {apiVersion: v1, kind: Node, spec: {taints: [*taint]}}
    count: 1
  - name: Someone moves it to the general pool
    patch:
      {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker", labels: {pool: general}}}
  - name: The controller sees the move, and finds the worker fit for its new pool
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: general}
      status: {nodeEvaluations: [{nodeName: "${cluster}-worker", taintStatus: Absent}]}
  - name: Start a pod in the general pool
    apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec:
        nodeSelector: {pool: general}
        terminationGracePeriodSeconds: 1
        containers: [{name: web, image: "${podImage}"}]
reproduced:
  - name: The worker keeps the gpu pool's taint
    expect: *tainted
    for: 500ms
  - name: The pod cannot be scheduled
    expect:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      status: {phase: Pending, conditions: [{type: PodScheduled, reason: Unschedulable}]}
fixed:
  - name: The gpu pool's taint is gone
    expect: *tainted
    count: 0
    for: 500ms
  - name: The pod runs
    expect: {apiVersion: v1, kind: Pod, metadata: {name: web}, status: {phase: Running}}
    within: 2m

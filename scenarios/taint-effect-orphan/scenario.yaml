apiVersion: devenv/v1
kind: Scenario
name: taint-effect-orphan
description: >-
  Editing a rule's taint effect, and then undoing the edit, strands a NoExecute taint and evicts
  the node's pods. The bug comes from the files: a CRD whose spec is mutable.
source: https://github.com/kubernetes-sigs/node-readiness-controller/pull/164
environment: ../../devenv.yaml
vars:
  podImage: registry.k8s.io/pause:3.10
variants:
  before-fix: {vars: {crd: mutable-crd}, verdict: reproduced}
  after-fix: {vars: {crd: ../../manifests/crds}, verdict: fixed}
steps:
  - name: Install the CRD under test
    apply: ${crd}
  - name: Require a security agent on every worker
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: security-agent}
      spec:
        enforcementMode: continuous
        conditions: [{type: example.io/SecurityAgentReady, requiredStatus: "True"}]
        nodeSelector:
          matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
        taint: &taint
          {key: readiness.k8s.io/security-agent-ready, value: pending, effect: NoSchedule}
  - name: The worker lacks that condition, so it is tainted
    expect: {apiVersion: v1, kind: Node, spec: {taints: [*taint]}}
    count: 1
  - name: Deploy five pods that tolerate exactly that taint
    apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 5
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            tolerations: [*taint]
            terminationGracePeriodSeconds: 1
            containers: [{name: web, image: "${podImage}"}]
  - name: All five run
    expect: &running
      {apiVersion: v1, kind: Pod, metadata: {labels: {app: web}}, status: {phase: Running}}
    count: 5
    within: 2m
  - name: Someone edits the rule's effect to NoExecute
    patch:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: security-agent}
      spec: {taint: {effect: NoExecute}}
    mayFail: is immutable
  - name: The controller catches up with the rule
    expect: {apiVersion: readiness.node.x-k8s.io/v1alpha1, kind: NodeReadinessRule}
    observed: true
  - name: They set the effect back to NoSchedule
    patch: &as-it-was
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: security-agent}
      spec: {taint: {effect: NoSchedule}}
  - name: The controller catches up, and no rule asks for NoExecute
    expect: *as-it-was
    observed: true
reproduced:
  - name: The worker has both taints
    expect:
      apiVersion: v1
      kind: Node
      spec: {taints: [*taint, &orphan {key: readiness.k8s.io/security-agent-ready, effect: NoExecute}]}
  - name: Kubernetes evicted pods for the taint
    expect: {apiVersion: v1, kind: Event, reason: TaintManagerEviction}
  - name: None of the five is left running
    expect: *running
    count: 0
  - name: Their five replacements stay Pending
    expect:
      apiVersion: v1
      kind: Pod
      metadata: {labels: {app: web}}
      status: {phase: Pending, conditions: [{type: PodScheduled, reason: Unschedulable}]}
    count: 5
fixed:
  - name: No node has a NoExecute taint
    expect: {apiVersion: v1, kind: Node, spec: {taints: [*orphan]}}
    count: 0
  - name: The five pods keep running
    expect: *running
    count: 5
    for: 500ms

apiVersion: devenv/v1
kind: Scenario
name: events-forbidden
description: >-
  The chart's role grants events in the core group only, but the controller writes them to
  events.k8s.io. So nodes are tainted and no event says why. The bug comes from the files: one
  value of the chart.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/350
environment: ../../devenv.yaml
vars:
  account: system:serviceaccount:node-readiness-system:node-readiness-controller
variants:
  before-fix: {vars: {rbac: {eventsApiGroups: [""]}}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: The controller's account may create events, so all looks well
    run: kubectl auth can-i create events --as "$account"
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
        taint: &taint {key: readiness.k8s.io/security-agent-ready, effect: NoSchedule}
  - name: The worker lacks that condition, so it is tainted
    expect: {apiVersion: v1, kind: Node, spec: {taints: [*taint]}}
    count: 1
reproduced:
  - name: No event tells of the taint
    expect: &event
      apiVersion: events.k8s.io/v1
      kind: Event
      reason: TaintAdded
      regarding: {kind: Node, name: "${cluster}-worker"}
    count: 0
    for: 500ms
  - name: The account may not create events in the group events.k8s.io
    run: kubectl auth can-i create events.events.k8s.io --as "$account" || true
    stdout: ^no\b
fixed:
  - name: An event on the worker tells of the taint
    expect: *event
    for: 500ms

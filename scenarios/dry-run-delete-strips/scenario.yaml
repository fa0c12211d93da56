apiVersion: devenv/v1
kind: Scenario
name: dry-run-delete-strips
description: >-
  Deleting a rule that was only ever a dry run removes a matching taint that someone else put on
  the node. The bug is re-enacted by the controller's flag. Upstream has not agreed that the taint
  should stay.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/374
environment: ../../devenv.yaml
variants:
  before-fix: {vars: {flags: [--reenact=dry-run-delete-strips]}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
  - name: An administrator taints the worker by hand, until its storage is ready
    patch: &tainted
      apiVersion: v1
      kind: Node
      metadata: {name: "${cluster}-worker"}
      spec: {taints: [&taint {key: readiness.k8s.io/storage-ready, effect: NoSchedule}]}
  - name: They try a rule for the same taint, as a dry run
    apply:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: storage}
      spec:
        dryRun: true
        enforcementMode: continuous
        conditions: [{type: example.io/StorageReady, requiredStatus: "True"}]
        nodeSelector:
          matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
        taint: *taint
  - name: The dry run reports that it would change nothing
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      status: {dryRunResults: {affectedNodes: 1, taintsToAdd: 0, taintsToRemove: 0}}
    observed: true
  - name: The worker has its taint still
    expect: *tainted
  - name: They delete the rule, and the controller lets it go
    delete:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: storage}
reproduced:
  - name: The worker has lost the administrator's taint
    expect: {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}
    for: 500ms
  - name: It was the controller that removed it
    expect:
      apiVersion: events.k8s.io/v1
      kind: Event
      reason: TaintRemoved
      regarding: {name: "${cluster}-worker"}
fixed:
  - name: The worker keeps the administrator's taint
    expect: *tainted
    for: 500ms

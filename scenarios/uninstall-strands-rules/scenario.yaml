apiVersion: devenv/v1
kind: Scenario
name: uninstall-strands-rules
description: >-
  Uninstalling the chart leaves the rules with a finalizer that only the controller removes, so they
  can never be deleted and their taints stay. The cure is a hook that deletes them first. The bug
  comes from the files: the chart without that hook. Where pods are simulated, one step runs the
  hook's command by hand, as the hook's account, and the controller's process outlives the
  uninstall, though with no rights.
source: https://github.com/kubernetes-sigs/node-readiness-controller/issues/388
environment: ../../devenv.yaml
vars:
  release: node-readiness-controller
  namespace: node-readiness-system
variants:
  before-fix: {vars: {cleanupHook: {enabled: false}}, verdict: reproduced}
  after-fix: {verdict: fixed}
steps:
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
    expect: &tainted {apiVersion: v1, kind: Node, spec: {taints: [*taint]}}
    count: 1
  - name: Where no container runs, do the work of the chart's pre-delete hook by hand
    run: . ./run-hook.sh
  - name: Uninstall the chart
    run: helm uninstall "$release" --namespace "$namespace"
  - name: No pod of the controller is left
    expect:
      apiVersion: v1
      kind: Pod
      metadata: {namespace: "${namespace}"}
      spec: {containers: [{name: manager}]}
    count: 0
  - name: The controller's account has lost its rights
    run: |
      account="system:serviceaccount:$namespace:$release"
      until kubectl auth can-i patch nodes --all-namespaces --as "$account" | grep -qx no; do :; done
    within: 30s
  - name: Delete whatever rules are left
    run: kubectl delete nodereadinessrules --all --wait=false
reproduced:
  - name: The rule is stuck terminating, held by the controller's finalizer
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata:
        deletionTimestamp: {$not: null}
        finalizers: [readiness.node.x-k8s.io/cleanup-taints]
    for: 500ms
  - name: The worker keeps a taint that nothing will remove
    expect: *tainted
fixed:
  - name: No rule is left
    expect: {apiVersion: readiness.node.x-k8s.io/v1alpha1, kind: NodeReadinessRule}
    count: 0
    for: 500ms
  - name: The worker was released
    expect: {apiVersion: v1, kind: Node, metadata: {name: "${cluster}-worker"}, spec: {taints: []}}

apiVersion: devenv/v1
kind: Scenario
name: taint-value-ignored
description: >-
  An edit of a rule's taint value is accepted but never reaches the node, because the controller
  knows a taint by its key and effect alone. The mutable CRD comes from the files; the controller's
  half is re-enacted by its flag. Either cure will do: refuse the edit, or correct the node.
source: https://github.com/kubernetes-sigs/node-readiness-controller/pull/164
environment: ../../devenv.yaml
variants:
  before-fix:
    vars: {crd: ../taint-effect-orphan/mutable-crd, flags: [--reenact=taint-value-ignored]}
    verdict: reproduced
  after-fix: {vars: {crd: ../../manifests/crds}, verdict: fixed}
  corrected-in-place: {vars: {crd: ../taint-effect-orphan/mutable-crd}, verdict: fixed}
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
  - name: The worker lacks that condition, so it is tainted with the value pending
    expect: &pending {apiVersion: v1, kind: Node, spec: {taints: [*taint]}}
    count: 1
  - name: Someone edits the rule's value to ready
    patch: &edited
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata: {name: security-agent}
      spec: {taint: {value: ready}}
    mayFail: is immutable
  - name: The controller catches up with the rule
    expect: {apiVersion: readiness.node.x-k8s.io/v1alpha1, kind: NodeReadinessRule}
    observed: true
reproduced:
  - name: The rule says ready
    expect: *edited
  - name: The worker's taint still says pending
    expect: *pending
    for: 500ms
fixed:
  - name: The worker is still tainted
    expect: {apiVersion: v1, kind: Node, spec: {taints: [{key: readiness.k8s.io/security-agent-ready}]}}
    for: 500ms
  - name: The worker's taint has the value that the rule has
    run: |
      rule=$(kubectl get nodereadinessrule security-agent -o jsonpath='{.spec.taint.value}')
      node=$(kubectl get node "$cluster-worker" -o jsonpath='{.spec.taints[*].value}')
      echo "the rule says $rule, the worker says $node"
    stdout: the rule says (\w+), the worker says \1$

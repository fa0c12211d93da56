apiVersion: devenv/v1
kind: Scenario
name: duplicate-install
description: >-
  The chart must refuse a second installation. Its first guard refused whenever the CRD existed.
  But Helm applies crds/ before it renders and never removes them, so that guard also refuses the
  very first install, and a reinstall. The bug comes from the files: one template.
source: https://github.com/kubernetes-sigs/node-readiness-controller/pull/440
environment:
  cluster: {provider: embedded}
variants:
  before-fix: {vars: {guard: broken-guard.yaml}, verdict: reproduced}
  after-fix:
    vars: {guard: ../../charts/node-readiness-controller/templates/guard.yaml}
    verdict: fixed
steps:
  - name: Take the chart, with the guard under test
    run: |
      cp -R ../../charts/node-readiness-controller "$DEVENV_SCRATCH/chart"
      cp "$guard" "$DEVENV_SCRATCH/chart/templates/guard.yaml"
  - name: The cluster holds only a Deployment with no labels, which must not trip a guard
    apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: unlabelled}
      spec: &idle
        replicas: 0
        selector: {matchLabels: {app: idle}}
        template:
          metadata: {labels: {app: idle}}
          spec: {containers: [{name: idle, image: idle}]}
  - name: Install for the very first time
    run: helm install first "$DEVENV_SCRATCH/chart" -f values.yaml >/dev/null
    mayFail: already installed
  - name: Uninstall whatever that made
    run: helm uninstall first --keep-history --ignore-not-found >/dev/null
  - name: Either way Helm has left the CRD, which names its manager
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: nodereadinessrules.readiness.node.x-k8s.io
        labels: {app.kubernetes.io/managed-by: node-readiness-controller}
  - name: A cloud provider deploys its own copy, in another namespace
    apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: provider}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: &providers-copy
          name: managed-readiness
          namespace: provider
          labels: {app.kubernetes.io/name: node-readiness-controller}
        spec: *idle
  - name: An install beside that copy is refused
    run: helm install ours "$DEVENV_SCRATCH/chart" -f values.yaml
    fails: already installed
  - name: crds.preInstallCheck=false bypasses the guard
    run: helm install ours "$DEVENV_SCRATCH/chart" -f values.yaml --set crds.preInstallCheck=false >/dev/null
  - name: The provider withdraws its copy
    delete: {apiVersion: apps/v1, kind: Deployment, metadata: *providers-copy}
  - name: A second release is refused
    run: helm install second "$DEVENV_SCRATCH/chart" -f values.yaml
    fails: already installed
  - name: Nothing of the second release was applied
    run: >-
      test -z "$(kubectl get deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings
      -A -l app.kubernetes.io/instance=second -o name || echo failed)"
  - name: An upgrade works with the guard on, and adds a rule
    run: helm upgrade ours "$DEVENV_SCRATCH/chart" -f values.yaml -f rule-values.yaml >/dev/null
  - name: The rule carries the chart's labels
    expect:
      apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      metadata:
        name: network
        labels: {app.kubernetes.io/name: node-readiness-controller, app.kubernetes.io/instance: ours}
  - name: Uninstall
    run: helm uninstall ours >/dev/null
  - name: Install again, with no copy left anywhere
    run: helm install again "$DEVENV_SCRATCH/chart" -f values.yaml >/dev/null
    mayFail: already installed
reproduced:
  - name: Helm never recorded the first install
    expect: &first {apiVersion: v1, kind: Secret, metadata: {labels: {owner: helm, name: first}}}
    count: 0
    for: 500ms
  - name: The reinstall left no controller
    expect:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {labels: {app.kubernetes.io/name: node-readiness-controller}}
    count: 0
  - name: Yet the guard says that one is installed
    run: helm install other "$DEVENV_SCRATCH/chart" -f values.yaml --dry-run=server
    fails: "already installed: the CRD"
fixed:
  - name: Helm recorded the first install
    expect: *first
    for: 500ms
  - name: The reinstall deployed the controller
    expect: {apiVersion: apps/v1, kind: Deployment, metadata: {labels: {app.kubernetes.io/instance: again}}}
  - name: The guard names the Deployment that is in the way
    run: helm install other "$DEVENV_SCRATCH/chart" -f values.yaml --dry-run=server
    fails: Deployment default/again-node-readiness-controller-manager

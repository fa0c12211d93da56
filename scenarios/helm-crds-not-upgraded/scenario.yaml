apiVersion: devenv/v1
kind: Scenario
name: helm-crds-not-upgraded
description: >-
  Helm never upgrades what is in a chart's crds/, so an upgrade succeeds and the API version that
  it adds is missing. devenv, given the same release and chart, upgrades the CRD too. A plain test
  that shows one after the other: the bug is Helm's own, and comes from the files.
source: https://github.com/keptn/lifecycle-toolkit/issues/776
environment:
  cluster: {provider: embedded}
steps:
  - name: Helm installs chart 1, whose CRD has v1
    run: helm install widgets ./chart-1 >/dev/null
  - name: Someone makes a v1 Widget
    apply: {apiVersion: example.io/v1, kind: Widget, metadata: {name: old}}
  - name: Helm upgrades to chart 2, whose CRD adds v2
    run: helm upgrade widgets ./chart-2 >/dev/null
  - name: The chart's templates were upgraded
    expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: widgets}, data: {chartVersion: 2.0.0}}
  - name: But its CRD has no v2
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.io}
      spec: {versions: {$not: [{name: v2}]}}
  - name: So a v2 Widget is refused
    run: kubectl create -f new-widget.yaml --cache-dir "$DEVENV_SCRATCH"
    fails: no matches for kind "Widget"
  - name: devenv upgrades the same release to the same chart
    install: {name: widgets, helm: {chart: chart-2}}
  - name: Now the CRD has both versions
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.io}
      spec: {versions: [{name: v1}, {name: v2}]}
  - name: The v2 Widget is accepted
    apply: new-widget.yaml
  - name: The old Widget has survived, and is served as v2
    expect: {apiVersion: example.io/v2, kind: Widget, metadata: {name: old}}

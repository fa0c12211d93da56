apiVersion: devenv/v1
kind: Scenario
name: crd-wait-policies
description: >-
  The API server stores a CRD whose names are taken, but never serves it. The strict policy fails
  the install with the server's reason; best-effort goes on and reports the CRD as unverified. Both
  treat a manifest and a chart alike. A plain test: the clash comes from the files.
source: https://github.com/CommunityToolkit/Aspire/issues/1624
environment:
  cluster: {provider: embedded}
  components:
    - {name: widgets, manifests: [widgets.yaml]}
steps:
  - name: "Strict: a manifest whose CRD wants the short name of widgets fails"
    install: {name: windows, manifests: [windows.yaml], crdWait: {policy: strict}}
    fails: '"wd" is already in use'
  - name: "Best-effort: the same manifest is let through"
    install: {name: windows, manifests: [windows.yaml], crdWait: {policy: best-effort}}
  - name: "Strict: a chart whose CRD wants the kind of widgets fails"
    install: {name: gadgets, helm: {chart: chart}, crdWait: {policy: strict}}
    fails: '"Widget" is already in use'
  - name: It stopped before the chart's templates
    expect: &rendered {apiVersion: v1, kind: ConfigMap, metadata: {name: gadgets}}
    count: 0
  - name: "Best-effort: the same chart is let through"
    install: {name: gadgets, helm: {chart: chart}, crdWait: {policy: best-effort}}
  - name: This time its templates were installed
    expect: *rendered
  - name: The server holds both CRDs, and has rejected their names
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      status:
        conditions: [{type: NamesAccepted, status: "False"}, {type: Established, status: "False"}]
    count: 2
  - name: It serves widgets alone
    run: kubectl api-resources --api-group example.io -o name
    stdout: \Awidgets\.example\.io\s*\Z

apiVersion: devenv/v1
kind: Scenario
name: stores
description: A store is made, deleted, made again, scaled and resized. It passes with any one defect.
vars: {defect: none}
environment:
  cluster: {provider: embedded}
  components:
    - {name: crd, manifests: crd.yaml}
    - name: operator
      process:
        command: ["${python}", -u, manager.py, "${defect}"]
        ready: {log: watching}
steps:
  - name: Create a store
    apply: &store
      apiVersion: example.io/v1
      kind: Store
      metadata: {name: db}
      spec: {size: small, expose: true, settings: {cache: 64Mi}}
  - name: It is ready
    expect: &ready
      {apiVersion: example.io/v1, kind: Store, metadata: {name: db}, status: {phase: Ready}}
    observed: true
  - name: Delete it
    delete: {apiVersion: example.io/v1, kind: Store, metadata: {name: db}}
  - name: It has left the directory
    expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: default.db, namespace: kube-public}}
    count: 0
  - name: Create it again
    apply: *store
  - name: It is ready again
    expect: *ready
    observed: true
  - name: Scale it up
    patch: {apiVersion: example.io/v1, kind: Store, metadata: {name: db}, spec: {replicas: 2}}
  - name: It has two members
    expect: {apiVersion: example.io/v1, kind: Store, metadata: {name: db}, status: {members: 2}}
  - name: Resize it
    patch: {apiVersion: example.io/v1, kind: Store, metadata: {name: db}, spec: {size: large}}
  - name: It is ready at the new size
    expect: *ready
    observed: true

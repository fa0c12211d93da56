apiVersion: devenv/v1
kind: Scenario
name: immutability-transitions
description: >-
  The rule self == oldSelf does not make an optional field immutable: the field, or its parent, can
  be cleared and then set to anything. The bug comes from the files: leaky-crd.yaml. The rules in
  sound-crd.yaml really give "immutable" (set once) and "frozen" (not even set later).
source: https://github.com/kubernetes-sigs/controller-tools/pull/1216
environment:
  cluster: {provider: embedded}
variants:
  before-fix: {vars: {crd: leaky-crd.yaml}, verdict: reproduced}
  after-fix: {vars: {crd: sound-crd.yaml}, verdict: fixed}
steps:
  - name: Install the CRD under test. It means class and bucket to be immutable, and zone frozen
    apply: ${crd}
  - name: Create one Volume with all three, and one with none
    apply:
      - &original
        apiVersion: example.io/v1
        kind: Volume
        metadata: &full {name: full}
        spec: {class: fast, zone: east, backup: {bucket: ours}}
      - {apiVersion: example.io/v1, kind: Volume, metadata: &bare {name: bare}, spec: {}}
  - name: Modifying the class is refused
    patch: &class {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {class: slow}}
    fails: class is immutable
  - name: Modifying the zone is refused
    patch: &zone {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {zone: west}}
    fails: zone is frozen
  - name: Modifying the bucket is refused
    patch: &bucket
      {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {backup: {bucket: theirs}}}
    fails: bucket is immutable
  - name: Clear the class instead
    patch: {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {class: null}}
    mayFail: class is immutable
  - name: Then set the other class
    patch: *class
    mayFail: class is immutable
  - name: Clear the zone
    patch: {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {zone: null}}
    mayFail: zone is frozen
  - name: Then set the other zone
    patch: *zone
    mayFail: zone is frozen
  - name: The bucket is required, so remove its parent
    patch: {apiVersion: example.io/v1, kind: Volume, metadata: *full, spec: {backup: null}}
    mayFail: bucket is immutable
  - name: Then set the other bucket
    patch: *bucket
    mayFail: bucket is immutable
  - name: On the bare Volume, the immutable fields may be set for the first time
    patch:
      apiVersion: example.io/v1
      kind: Volume
      metadata: *bare
      spec: {class: fast, backup: {bucket: ours}}
  - name: Set its frozen zone too
    patch: &late {apiVersion: example.io/v1, kind: Volume, metadata: *bare, spec: {zone: east}}
    mayFail: zone is frozen
reproduced:
  - name: All three fields have changed
    expect:
      apiVersion: example.io/v1
      kind: Volume
      metadata: *full
      spec: {class: slow, zone: west, backup: {bucket: theirs}}
  - name: The frozen zone was set after creation
    expect: *late
    for: 500ms
fixed:
  - name: All three fields are as they were created
    expect: *original
    for: 500ms
  - name: The bare Volume gained its class, and no zone
    expect:
      {apiVersion: example.io/v1, kind: Volume, metadata: *bare, spec: {class: fast, zone: null}}

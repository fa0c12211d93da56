apiVersion: devenv/v1
kind: Scenario
name: crd-install-modes
description: >-
  One folder of CRDs is installed in three modes. A hub gets all but the member's CRD, a member gets
  only that one, and a labelled member gets it with a label that its file lacks. A plain test of
  profiles, on small CRDs of our own: all comes from the files, and nothing is re-enacted.
source: https://github.com/Azure/fleet/issues/1253
environment:
  cluster: {provider: embedded}
  components:
    - name: hub-crds
      profiles: [hub]
      manifests: [crds]
      exclude: [appliedworks.yaml]
    - name: member-crds
      profiles: [member]
      manifests: [crds/appliedworks.yaml]
    - name: labelled-member-crds
      profiles: [labelled-member]
      manifests: [crds/appliedworks.yaml]
      labels: {fleet.example.io/managed: "true"}
variants:
  hub:
    profiles: [hub]
    vars: {kinds: MemberCluster Placement, crds: 2, labelled: 0, own: Placement}
  member:
    profiles: [member]
    vars: {kinds: AppliedWork, crds: 1, labelled: 0, own: AppliedWork}
  labelled-member:
    profiles: [labelled-member]
    vars: {kinds: AppliedWork, crds: 1, labelled: 1, own: AppliedWork}
steps:
  - name: The cluster has ${crds} of the three CRDs
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      spec: {group: fleet.example.io}
    count: ${crds}
  - name: The server already serves exactly this mode's kinds
    run: |
      served=$(kubectl api-resources --api-group fleet.example.io --no-headers)
      served=$(echo "$served" | awk '{print $NF}' | paste -sd ' ' -)
      echo "$served"
      test "$served" = "$kinds"
  - name: The label is on ${labelled} of these
    expect:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {labels: {fleet.example.io/managed: "true"}}
    count: ${labelled}
  - name: An object of the kind ${own} can be made
    apply: {apiVersion: fleet.example.io/v1, kind: "${own}", metadata: {name: first}}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: memberclusters.fleet.example.io}
spec:
  group: fleet.example.io
  scope: Cluster
  names: {plural: memberclusters, kind: MemberCluster}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}

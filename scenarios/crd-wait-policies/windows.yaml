# Its short name is taken by widgets.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: windows.example.io}
spec:
  group: example.io
  scope: Cluster
  names: {plural: windows, kind: Window, shortNames: [wd]}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}

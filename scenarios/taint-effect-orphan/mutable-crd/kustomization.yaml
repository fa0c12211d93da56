# The CRD as it was before the fix: without the rules that make the taint, the selector and the
# conditions immutable.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../manifests]
patches:
  - target: {kind: CustomResourceDefinition}
    patch: |
      - op: remove
        path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/taint/properties/effect/x-kubernetes-validations
      - op: remove
        path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/taint/properties/key/x-kubernetes-validations/0
      - op: remove
        path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/taint/x-kubernetes-validations
      - op: remove
        path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/nodeSelector/x-kubernetes-validations
      - op: remove
        path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/conditions/x-kubernetes-validations

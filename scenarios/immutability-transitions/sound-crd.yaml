# A field's own rule guards its value. Its presence is guarded from the nearest ancestor that
# cannot be removed: here spec, which is required.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: volumes.example.io}
spec:
  group: example.io
  scope: Cluster
  names: {plural: volumes, kind: Volume}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                # Immutable: may be set once, then neither modified nor cleared.
                - rule: "!has(oldSelf.class) || has(self.class)"
                  message: class is immutable
                - rule: "!has(oldSelf.backup) || has(self.backup)"
                  message: bucket is immutable
                # Frozen: may not even be set later.
                - rule: has(oldSelf.zone) == has(self.zone)
                  message: zone is frozen
              properties:
                class:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: class is immutable}]
                zone:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: zone is frozen}]
                backup:
                  type: object
                  required: [bucket]
                  properties:
                    bucket:
                      type: string
                      x-kubernetes-validations:
                        - {rule: self == oldSelf, message: bucket is immutable}

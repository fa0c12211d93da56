# A rule that names oldSelf runs only where the old and the new object both have the field.
# So none of these sees its field, or the field's parent, come or go.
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

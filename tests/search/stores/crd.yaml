apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: stores.example.io}
spec:
  group: example.io
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [size]
              properties:
                size: {type: string, enum: [small, large]}
                replicas: {type: integer, minimum: 0, maximum: 4, default: 1}
                expose: {type: boolean}
                logLevel: {type: string, enum: [info, debug]}
                settings: {type: object, additionalProperties: {type: string}}
                backup:
                  type: object
                  properties:
                    keep: {type: integer, minimum: 1, maximum: 30}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                phase: {type: string}
                members: {type: integer}
                idleSince: {type: string}

# The one source of the CRD. charts/node-readiness-controller/crds/ holds a copy of this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessrules.readiness.node.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: node-readiness-controller
spec:
  group: readiness.node.x-k8s.io
  scope: Cluster
  names:
    kind: NodeReadinessRule
    listKind: NodeReadinessRuleList
    plural: nodereadinessrules
    singular: nodereadinessrule
    shortNames: [nrr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.enforcementMode}
        - {name: Taint, type: string, jsonPath: .spec.taint.key}
        - {name: Effect, type: string, jsonPath: .spec.taint.effect}
        - {name: DryRun, type: boolean, jsonPath: .spec.dryRun}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      selectableFields:
        - jsonPath: .spec.enforcementMode
        - jsonPath: .spec.taint.key
        - jsonPath: .spec.dryRun
      schema:
        openAPIV3Schema:
          description: Keeps a taint on each selected node until its conditions are as required.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which nodes must report what, and the taint that they bear until then.
              type: object
              required: [conditions, enforcementMode, nodeSelector, taint]
              x-kubernetes-validations:
                # A rule on an optional field does not run when the field is set or cleared,
                # so the parent guards it.
                - rule: >-
                    (has(self.conditionPolicy) && self.conditionPolicy == 'anyOf') ==
                    (has(oldSelf.conditionPolicy) && oldSelf.conditionPolicy == 'anyOf')
                  message: conditionPolicy is immutable
                  fieldPath: .conditionPolicy
                - rule: >-
                    !has(self.conditionPolicy) || self.conditionPolicy != 'anyOf' ||
                    self.conditions.all(c,
                    c.requiredStatus != (has(c.defaultStatus) ? c.defaultStatus : 'Unknown'))
                  message: >-
                    with anyOf, defaultStatus must differ from requiredStatus,
                    or a node that reports nothing would be released
                  fieldPath: .conditions
              properties:
                conditions:
                  description: The node conditions to look at.
                  type: array
                  minItems: 1
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: conditions is immutable}
                  items:
                    type: object
                    required: [type, requiredStatus]
                    properties:
                      type:
                        description: The type of a condition in the node's status.
                        type: string
                        minLength: 1
                        maxLength: 316
                      requiredStatus:
                        description: The status at which the condition matches.
                        type: string
                        enum: ["True", "False", Unknown]
                      defaultStatus:
                        description: Assumed while the node lacks the condition. Unknown if omitted.
                        type: string
                        enum: ["True", "False", Unknown]
                conditionPolicy:
                  description: Whether all conditions must match (allOf, if omitted) or one (anyOf).
                  type: string
                  enum: [allOf, anyOf]
                enforcementMode:
                  description: >-
                    With continuous, the taint returns whenever the conditions stop matching.
                    With bootstrap-only, a node that has matched once is never tainted again.
                  type: string
                  enum: [continuous, bootstrap-only]
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: enforcementMode is immutable}
                nodeSelector:
                  description: A label selector. An empty one selects all nodes, a malformed one none.
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: nodeSelector is immutable}
                  properties:
                    matchLabels:
                      description: Labels that a node must have.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Requirements that a node's labels must all meet.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator:
                            description: In, NotIn, Exists or DoesNotExist.
                            type: string
                          values:
                            type: array
                            x-kubernetes-list-type: atomic
                            items: {type: string}
                taint:
                  description: The taint that a node bears while the conditions do not match.
                  type: object
                  required: [key, effect]
                  x-kubernetes-validations:
                    - rule: "!has(oldSelf.value) || (has(self.value) && self.value == oldSelf.value)"
                      message: taint value is immutable once set
                      fieldPath: .value
                  properties:
                    key:
                      description: readiness.k8s.io/NAME.
                      type: string
                      maxLength: 253
                      x-kubernetes-validations:
                        - {rule: self == oldSelf, message: taint key is immutable}
                        - rule: self.startsWith('readiness.k8s.io/')
                          message: taint key must start with 'readiness.k8s.io/'
                        - rule: self.split('/').size() == 2
                          message: taint key must have exactly one '/' separator
                        - rule: self.matches('(^|/)[^/]{1,63}$')
                          message: the name in a taint key must be 1-63 characters
                        - rule: self.matches('(^|/)[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                          message: >-
                            the name in a taint key must consist of alphanumeric characters,
                            '-', '_' or '.', and must start and end with an alphanumeric character
                    effect:
                      description: NoExecute also evicts the pods that do not tolerate the taint.
                      type: string
                      enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      x-kubernetes-validations:
                        - {rule: self == oldSelf, message: taint effect is immutable}
                    value:
                      description: May be set later, but then neither changed nor cleared.
                      type: string
                      maxLength: 63
                    timeAdded:
                      description: Copied to the node with the taint.
                      type: string
                      format: date-time
                dryRun:
                  description: Change no node, and count in status.dryRunResults what would change.
                  type: boolean
            status:
              description: What the controller last found.
              type: object
              # It has one writer. Tracking an owner for each node's entry would double its size.
              x-kubernetes-map-type: atomic
              properties:
                observedGeneration:
                  description: The generation for which every node has been evaluated.
                  type: integer
                  format: int64
                  minimum: 1
                appliedNodes:
                  description: The selected nodes that were evaluated without error, tainted or not.
                  type: array
                  maxItems: 5000
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 253}
                nodeEvaluations:
                  description: The findings for each node. If not all fit, tainted nodes come first.
                  type: array
                  maxItems: 5000
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [nodeName]
                  items:
                    type: object
                    required: [nodeName, taintStatus, lastEvaluationTime, conditionResults]
                    properties:
                      nodeName:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      taintStatus:
                        description: Whether the node bore the taint after the controller acted.
                        type: string
                        enum: [Present, Absent]
                      lastEvaluationTime: {type: string, format: date-time}
                      conditionResults:
                        type: array
                        maxItems: 5000
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [type]
                        items:
                          type: object
                          required: [type, currentStatus, requiredStatus]
                          properties:
                            type: {type: string, minLength: 1, maxLength: 316}
                            currentStatus:
                              description: Unknown if the node lacks the condition.
                              type: string
                              enum: ["True", "False", Unknown]
                            requiredStatus: {type: string, enum: ["True", "False", Unknown]}
                            defaultStatus: {type: string, enum: ["True", "False", Unknown]}
                failedNodes:
                  description: The nodes that could not be written. The controller keeps trying.
                  type: array
                  maxItems: 5000
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [nodeName]
                  items:
                    type: object
                    required: [nodeName, lastEvaluationTime]
                    properties:
                      nodeName:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      lastEvaluationTime: {type: string, format: date-time}
                      reason: {type: string, minLength: 1, maxLength: 256}
                      message: {type: string, minLength: 1, maxLength: 10240}
                dryRunResults:
                  description: What enforcing the rule would do now.
                  type: object
                  required: [summary]
                  properties:
                    affectedNodes:
                      description: The nodes that are selected.
                      type: integer
                      format: int32
                      minimum: 0
                    taintsToAdd: {type: integer, format: int32, minimum: 0}
                    taintsToRemove: {type: integer, format: int32, minimum: 0}
                    riskyOperations:
                      description: The selected nodes that lack one of the conditions.
                      type: integer
                      format: int32
                      minimum: 0
                    summary: {type: string, minLength: 1, maxLength: 4096}

nodeReadinessRules:
  - name: network
    enforcementMode: continuous
    conditions: [{type: example.io/NetworkReady, requiredStatus: "True"}]
    nodeSelector: {matchLabels: {example.io/pool: edge}}
    taint: {key: readiness.k8s.io/network, effect: NoSchedule}

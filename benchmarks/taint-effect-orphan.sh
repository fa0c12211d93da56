#!/bin/sh
# The before-fix steps of the scenario as a plain script, on a cluster that has the chart.
set -eu
kubectl apply --server-side --force-conflicts -k scenarios/taint-effect-orphan/mutable-crd
kubectl apply -f - <<END
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: security-agent}
spec:
  enforcementMode: continuous
  conditions: [{type: example.io/SecurityAgentReady, requiredStatus: "True"}]
  nodeSelector:
    matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
  taint: {key: readiness.k8s.io/security-agent-ready, value: pending, effect: NoSchedule}
END
worker=$(kubectl get nodes -l '!node-role.kubernetes.io/control-plane' -o name)
kubectl wait "$worker" --for='jsonpath={.spec.taints[?(@.effect=="NoSchedule")].value}=pending'
kubectl apply -f - <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: readiness.k8s.io/security-agent-ready, value: pending, effect: NoSchedule}]
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: registry.k8s.io/pause:3.10}]
END
kubectl rollout status deployment/web --timeout=2m
generation=1
for effect in NoExecute NoSchedule; do
  generation=$((generation + 1))
  kubectl patch nrr security-agent --type=merge -p "{\"spec\":{\"taint\":{\"effect\":\"$effect\"}}}"
  kubectl wait nrr/security-agent --for="jsonpath={.status.observedGeneration}=$generation"
done
kubectl wait "$worker" --for='jsonpath={.spec.taints[?(@.effect=="NoExecute")].value}=pending'
kubectl wait --for=delete pods -l app=web --field-selector=status.phase=Running
kubectl get events --field-selector=reason=TaintManagerEviction -o name | grep -q .

# A simulated Job succeeds without doing anything. So run the controller here as the release's
# pre-delete Job would: with the Job's arguments, and with the rights of the Job's account alone.

runtime=$(kubectl get node "$cluster-worker" -o jsonpath='{.status.nodeInfo.containerRuntimeVersion}')
case $runtime in
  simulated*) ;;
  *) echo "containers run here, so Helm is left to it"; exit ;;
esac

helm get hooks "$release" --namespace "$namespace" >"$DEVENV_SCRATCH/hooks.yaml"
if ! grep -q 'helm.sh/hook: pre-delete' "$DEVENV_SCRATCH/hooks.yaml"; then
  echo "the release has no such hook"
  exit
fi

job=$(kubectl create --dry-run=client --validate=false -f "$DEVENV_SCRATCH/hooks.yaml" \
  -o jsonpath='{.spec.template.spec.serviceAccountName} {.spec.template.spec.containers[0].args[*]}')
account=${job%% *} arguments=${job#* }
token=$(kubectl create token "$account" --namespace "$namespace")

cp "$KUBECONFIG" "$DEVENV_SCRATCH/hook.kubeconfig"
export KUBECONFIG="$DEVENV_SCRATCH/hook.kubeconfig"
kubectl config set-credentials hook --token "$token" >/dev/null
kubectl config set-context --current --user hook >/dev/null
"$python" -m node_readiness $arguments
echo "ran $arguments as $account"

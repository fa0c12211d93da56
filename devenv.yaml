# The bundled environment: the node readiness controller, installed from its chart.
apiVersion: devenv/v1
kind: Environment
name: node-readiness
vars:
  # Or the path of a binary with the same flags.
  controller: ["${python}", -m, node_readiness, --leader-elect=false]
  flags: []                                        # more flags for the controller
  baseImage: python:3.13-slim                      # of the controller's image
  rbac: {}                                         # the chart's values under these two keys
  cleanupHook: {}
cluster:
  provider: embedded
components:
  - name: image
    providers: [kind]
    image:
      name: node-readiness-controller
      dockerfile: controller/Dockerfile
      buildArgs: {BASE_IMAGE: "${baseImage}"}
  - name: chart
    helm:
      chart: charts/node-readiness-controller
      release: node-readiness-controller
      namespace: node-readiness-system
      values:
        image: {reference: "${image.node-readiness-controller}"}
        extraArgs: ${flags}
        rbac: ${rbac}
        cleanupHook: ${cleanupHook}
  - name: mutable-crd                              # the CRD as it was before a fix, for tutorials
    profiles: [mutable-crd]
    manifests: scenarios/taint-effect-orphan/mutable-crd
  - name: controller
    providers: [embedded, existing]
    process:
      command:
        - ${controller}
        - --health-probe-bind-address=127.0.0.1:${port.health}
        - ${flags}
      standsInFor: node-readiness-system/node-readiness-controller-manager
      ready: {http: "http://127.0.0.1:${port.health}/readyz"}

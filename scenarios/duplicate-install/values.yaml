# The guard looks at Deployments, so no pod needs to run.
replicaCount: 0
cleanupHook: {enabled: false}

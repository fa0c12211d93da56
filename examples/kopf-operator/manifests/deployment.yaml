apiVersion: v1
kind: Namespace
metadata: {name: greeter-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter, namespace: greeter-system}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      serviceAccountName: greeter
      containers:
        - name: greeter
          image: registry.example/greeter:1.0  # a stand-in needs neither this image nor the Secret
          command: [kopf, run, --standalone, --all-namespaces, greeter.py]
          env:
            - {name: SALUTATION, value: Hello}
          volumeMounts:
            - {name: certificate, mountPath: /etc/webhook}
      volumes:
        - {name: certificate, secret: {secretName: greeter-webhook}}

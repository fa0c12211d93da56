apiVersion: v1
kind: Service
metadata: {name: greeter, namespace: greeter-system}
spec:
  selector: {app: greeter}
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: greeter}
webhooks:
  - name: validate.greetings.example.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: greeter, namespace: greeter-system, path: /validate}
    rules:
      - {apiGroups: [example.io], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}

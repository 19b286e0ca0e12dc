apiVersion: apps/v1
kind: Deployment
metadata:
  name: summarizer
  labels:
    a2a-sidecar/enabled: "true"
spec:
  replicas: 3
  selector:
    matchLabels: { app: summarizer }
  template:
    metadata:
      labels: { app: summarizer }
    spec:
      containers:
        - name: summarizer
          image: registry.example.com/summarizer:1.0.0
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: summarizer
spec:
  selector: { app: summarizer }
  ports:
    - { name: a2a, port: 8011, targetPort: 8011 }

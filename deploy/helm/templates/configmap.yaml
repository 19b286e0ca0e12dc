apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "a2a-sidecar.metadata" . | nindent 2 }}
data:
  a2a-sidecar.yaml: {{ required "pass the sidecar's config: --set-file config=a2a-sidecar.yaml" .Values.config | toJson }}

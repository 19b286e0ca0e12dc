apiVersion: v1
kind: Service
metadata:
  {{- include "a2a-sidecar.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "a2a-sidecar.selector" . | nindent 4 }}
  ports:
    - { name: a2a, port: {{ .Values.service.port }}, targetPort: a2a }

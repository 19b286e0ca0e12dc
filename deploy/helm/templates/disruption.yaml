{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "a2a-sidecar.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Every pod is unready while the agent is down, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "a2a-sidecar.selector" . | nindent 6 }}
{{- end }}

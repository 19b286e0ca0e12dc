{{- if not .Values.store.redisKey }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "a2a-sidecar.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.store.volume.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.store.volume.size | quote }}
{{- end }}

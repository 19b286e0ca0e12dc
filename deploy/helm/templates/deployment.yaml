{{- $config := .Values.config | fromYaml }}
{{- $redis := .Values.store.redisKey }}
{{- if $config.Error }}
  {{- fail (printf "config is not YAML: %s" $config.Error) }}
{{- end }}
{{- if and .Values.config (not $config.auth) }}
  {{- fail "config has no auth, and the sidecar does not listen beyond loopback without it. Add auth: {tokens: {platform: \"{{ file('token') }}\"}} and --set secret=NAME" }}
{{- end }}
{{- if $config.store }}
  {{- fail "the chart sets the store: remove it from config, and for Redis use --set store.redisKey=KEY" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not $redis) }}
  {{- fail "several replicas need Redis, or each would know only its own tasks: put its URL in the Secret and --set store.redisKey=KEY" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "a2a-sidecar.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $redis }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
    {{- else }}
    # The store's file is for one process at a time.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "a2a-sidecar.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "a2a-sidecar.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ .Values.podAnnotations | toJson }}
    spec:
      terminationGracePeriodSeconds: {{ dig "agent" "timeout" "10m" $config | include "a2a-sidecar.seconds" | add 30 }}
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      imagePullSecrets: {{ .Values.image.pullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      affinity: {{ .Values.affinity | toJson }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: a2a-sidecar
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          env:
            - name: A2A_SIDECAR_STORE
              {{- if $redis }}
              valueFrom:
                secretKeyRef:
                  name: {{ required "store.redisKey is a key of a Secret: name it with --set secret=NAME" .Values.secret | quote }}
                  key: {{ $redis | quote }}
              {{- else }}
              value: /var/lib/a2a-sidecar/tasks.db
              {{- end }}
            - { name: A2A_SIDECAR_LISTEN, value: "0.0.0.0:8011" }
            - { name: A2A_SIDECAR_ADMIN__LISTEN, value: "0.0.0.0:9011" }
            - { name: A2A_SIDECAR_ADMIN__SOCKET, value: /run/a2a-sidecar/drain.sock }
            {{- if not (dig "limits" "memory" "" $config) }}
            - { name: A2A_SIDECAR_LIMITS__MEMORY, value: {{ .Values.memoryInFlight | quote }} }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: a2a, containerPort: 8011 }
            - { name: a2a-admin, containerPort: 9011 }
          startupProbe:
            httpGet: { path: /livez, port: 9011 }
            periodSeconds: 1
            failureThreshold: 60
            terminationGracePeriodSeconds: 10
          livenessProbe:
            httpGet: { path: /livez, port: 9011 }
            timeoutSeconds: 5
            terminationGracePeriodSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: 9011 }
            periodSeconds: 2
            timeoutSeconds: 5
          # SIGTERM alone would refuse the requests that arrive while endpoints update.
          lifecycle:
            preStop:
              exec:
                command: [a2a-sidecar, drain]
          resources: {{ .Values.resources | toJson }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/a2a-sidecar, readOnly: true }
            - { name: run, mountPath: /run/a2a-sidecar }
            {{- if not $redis }}
            - { name: store, mountPath: /var/lib/a2a-sidecar }
            {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: { name: {{ .Release.Name | quote }} }
              {{- range prepend .Values.extraSecrets .Values.secret | compact }}
              - secret: { name: {{ . | quote }} }
              {{- end }}
        - name: run
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
        {{- if not $redis }}
        - name: store
          persistentVolumeClaim: { claimName: {{ .Release.Name | quote }} }
        {{- end }}

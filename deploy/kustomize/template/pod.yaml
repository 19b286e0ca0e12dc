# What a pod gains. The component and the injection policy both copy from here.
apiVersion: v1
kind: PodTemplate
metadata:
  name: a2a-sidecar
template:
  spec:
    # The default agent.timeout, and 30 s for endpoints to update and the agent to exit.
    terminationGracePeriodSeconds: 630
    initContainers:
      - name: a2a-sidecar
        image: a2a-sidecar:0.1.0
        restartPolicy: Always
        env:
          - name: A2A_SIDECAR_STORE
            valueFrom:
              secretKeyRef: { name: a2a-sidecar, key: store }
          - { name: A2A_SIDECAR_LISTEN, value: "0.0.0.0:8011" }
          - { name: A2A_SIDECAR_ADMIN__LISTEN, value: "0.0.0.0:9011" }
          - { name: A2A_SIDECAR_ADMIN__SOCKET, value: /run/a2a-sidecar/drain.sock }
          - { name: A2A_SIDECAR_LIMITS__MEMORY, value: 256MiB }
        ports:
          - { name: a2a, containerPort: 8011 }
          - { name: a2a-admin, containerPort: 9011 }
        # The agent starts only after this probe passes, so it must not ask about the agent.
        startupProbe:
          httpGet: { path: /livez, port: 9011 }
          periodSeconds: 1
          failureThreshold: 60
          terminationGracePeriodSeconds: 10
        livenessProbe:
          httpGet: { path: /livez, port: 9011 }
          timeoutSeconds: 5
          # A sidecar that is stuck cannot drain, so it does not get the pod's whole grace period.
          terminationGracePeriodSeconds: 10
        readinessProbe:
          httpGet: { path: /readyz, port: 9011 }
          periodSeconds: 2
          timeoutSeconds: 5
        # SIGTERM comes only after the agent has exited, which is too late to start draining.
        lifecycle:
          preStop:
            exec:
              command: [a2a-sidecar, drain]
        resources:
          requests: { cpu: 20m, memory: 32Mi }
          limits: { memory: 512Mi }
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          runAsGroup: 65532
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: { drop: [ALL] }
          seccompProfile: { type: RuntimeDefault }
        volumeMounts:
          - { name: a2a-sidecar-config, mountPath: /etc/a2a-sidecar, readOnly: true }
          - { name: a2a-sidecar-run, mountPath: /run/a2a-sidecar }
    containers:
      # Stands for the pod's first container. Only the hook is copied.
      - name: agent
        image: agent
        lifecycle:
          preStop:
            # The kubelet makes this call, so the agent's image needs no shell or client.
            httpGet: { path: /drained, port: 9011 }
    volumes:
      # One volume, so that the config and the secrets it names change together.
      - name: a2a-sidecar-config
        projected:
          sources:
            - configMap: { name: a2a-sidecar }
            - secret: { name: a2a-sidecar }
      - name: a2a-sidecar-run
        emptyDir: { medium: Memory, sizeLimit: 1Mi }

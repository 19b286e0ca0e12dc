# Adds the sidecar to each Deployment that has the label a2a-sidecar/enabled: "true".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../template
patches:
  - patch: |
      apiVersion: v1
      kind: PodTemplate
      metadata:
        name: a2a-sidecar
        annotations:
          config.kubernetes.io/local-config: "true"
replacements:
  - source: { kind: PodTemplate, name: a2a-sidecar, fieldPath: template.spec.initContainers.0 }
    targets:
      - select: { kind: Deployment, labelSelector: a2a-sidecar/enabled=true }
        fieldPaths: ["spec.template.spec.initContainers.[name=a2a-sidecar]"]
        options: { create: true }
  - source: { kind: PodTemplate, name: a2a-sidecar, fieldPath: template.spec.containers.0.lifecycle.preStop }
    targets:
      - select: { kind: Deployment, labelSelector: a2a-sidecar/enabled=true }
        fieldPaths: [spec.template.spec.containers.0.lifecycle.preStop]
        options: { create: true }
  - source: { kind: PodTemplate, name: a2a-sidecar, fieldPath: template.spec.volumes.0 }
    targets:
      - select: { kind: Deployment, labelSelector: a2a-sidecar/enabled=true }
        fieldPaths: ["spec.template.spec.volumes.[name=a2a-sidecar-config]"]
        options: { create: true }
  - source: { kind: PodTemplate, name: a2a-sidecar, fieldPath: template.spec.volumes.1 }
    targets:
      - select: { kind: Deployment, labelSelector: a2a-sidecar/enabled=true }
        fieldPaths: ["spec.template.spec.volumes.[name=a2a-sidecar-run]"]
        options: { create: true }
  - source: { kind: PodTemplate, name: a2a-sidecar, fieldPath: template.spec.terminationGracePeriodSeconds }
    targets:
      - select: { kind: Deployment, labelSelector: a2a-sidecar/enabled=true }
        fieldPaths: [spec.template.spec.terminationGracePeriodSeconds]
        options: { create: true }

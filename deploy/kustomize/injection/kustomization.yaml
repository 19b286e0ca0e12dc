# Adds the sidecar to each new pod that has the label a2a-sidecar/config: NAME,
# where NAME is a ConfigMap and a Secret in the pod's namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../template
  - policy.yaml
patches:
  # Whoever can edit the template can run code in every labelled pod, so it lives in a namespace of its own.
  - target: { kind: PodTemplate }
    patch: |
      - { op: add, path: /metadata/namespace, value: a2a-sidecar }

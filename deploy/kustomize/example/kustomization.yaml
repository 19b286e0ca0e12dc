# An agent's own Deployment and Service, with the sidecar added. Make the Secret first:
#   kubectl create secret generic a2a-sidecar --from-literal=token="$(openssl rand -hex 32)" --from-literal=store=redis://valkey:6379
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml
components:
  - ../component
images:
  - { name: a2a-sidecar, newName: registry.example.com/a2a-sidecar }
configMapGenerator:
  - name: a2a-sidecar
    files: [a2a-sidecar.yaml]
    # With a fixed name, an edit is reloaded in place and no pod restarts.
    options: { disableNameSuffixHash: true }

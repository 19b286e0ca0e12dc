apiVersion: v1
kind: Namespace
metadata:
  name: a2a-sidecar
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: a2a-sidecar
spec:
  paramKind: { apiVersion: v1, kind: PodTemplate }
  matchConstraints:
    objectSelector:
      matchExpressions:
        - { key: a2a-sidecar/config, operator: Exists }
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
  matchConditions:
    - name: has-no-sidecar
      expression: "!object.spec.?initContainers.orValue([]).exists(c, c.name == 'a2a-sidecar')"
  failurePolicy: Fail
  reinvocationPolicy: Never
  variables:
    - { name: added, expression: params.template.spec }
    - { name: config, expression: "object.metadata.labels['a2a-sidecar/config']" }
    - { name: sidecarAt, expression: "'/spec/initContainers/' + string(size(object.spec.?initContainers.orValue([])))" }
    - { name: volumeAt, expression: "'/spec/volumes/' + string(size(object.spec.?volumes.orValue([])))" }
  mutations:
    # An apply configuration may not set capabilities.drop, which is an atomic list.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) +
          (has(object.spec.containers[0].lifecycle) ? [] : [JSONPatch{op: 'add', path: '/spec/containers/0/lifecycle', value: {}}]) +
          [
            JSONPatch{op: 'add', path: variables.sidecarAt, value: variables.added.initContainers[0]},
            JSONPatch{op: 'add', path: variables.sidecarAt + '/env/0/valueFrom/secretKeyRef/name', value: variables.config},
            JSONPatch{op: 'add', path: variables.volumeAt, value: variables.added.volumes[0]},
            JSONPatch{op: 'add', path: variables.volumeAt + '/projected/sources/0/configMap/name', value: variables.config},
            JSONPatch{op: 'add', path: variables.volumeAt + '/projected/sources/1/secret/name', value: variables.config},
            JSONPatch{op: 'add', path: '/spec/volumes/-', value: variables.added.volumes[1]},
            JSONPatch{op: 'add', path: '/spec/containers/0/lifecycle/preStop', value: variables.added.containers[0].lifecycle.preStop},
            JSONPatch{op: 'add', path: '/spec/terminationGracePeriodSeconds',
              value: [object.spec.terminationGracePeriodSeconds, variables.added.terminationGracePeriodSeconds].max()}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: a2a-sidecar
spec:
  policyName: a2a-sidecar
  paramRef: { name: a2a-sidecar, namespace: a2a-sidecar, parameterNotFoundAction: Deny }

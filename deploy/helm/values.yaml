# The text of a2a-sidecar.yaml: --set-file config=a2a-sidecar.yaml
# It is text because Helm sorts the keys of a map, and the first skill is the default one.
config: ""

# A Secret that exists already. Its keys become files beside the config, for {{ file('token') }}.
secret: ""

# More Secrets to put there, such as one that cert-manager keeps. No two may have the same key.
extraSecrets: []

# For auth.jwt with the cluster's own keys, which takes this account's token. Without it, none is mounted.
serviceAccountName: ""

image:
  repository: a2a-sidecar
  tag: "" # the chart's appVersion
  pullSecrets: []

# More than one needs store.redisKey.
replicas: 1

store:
  # The key of the Secret that holds a redis:// or rediss:// URL. Without it, tasks are kept on a volume.
  redisKey: ""
  volume:
    size: 1Gi
    storageClass: "" # the cluster's default

service:
  type: ClusterIP
  port: 8011

# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, in the form that a container takes.
env: []

# The sidecar's limits.memory, unless the config sets it. Keep it at about half of the container's limit.
memoryInFlight: 256MiB

resources:
  requests: { cpu: 20m, memory: 32Mi }
  limits: { memory: 512Mi }

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

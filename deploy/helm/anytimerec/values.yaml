# The chart runs anytimerec's three roles. PostgreSQL, the bucket, Kafka and Dask are yours to provide.

# Build it with deploy/Dockerfile, and push it to your registry.
image:
  repository: anytimerec
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any of anytimerec's settings that is not secret. Each becomes an ANYTIMEREC_* variable.
settings:
  models: s3://anytimerec/models # add ?endpoint=URL for a store other than AWS
  kafka: kafka:9092
  # dask: tcp://dask-scheduler:8786

# Each key of this Secret becomes a variable:
#   ANYTIMEREC_DATABASE        postgresql://USER:PASSWORD@HOST/NAME
#   ANYTIMEREC_OPERATOR_KEY    the first API key, such as the output of `openssl rand -hex 32`
#   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, unless the service account has a role
#   ANYTIMEREC_KAFKA_PASSWORD, with SASL
secret:
  name: anytimerec
  values: {} # if given, the chart creates the Secret; otherwise it must exist

# A role with no replicas is left out. Its `settings` override those above.
roles:
  server:
    replicas: 2
    resources:
      requests: {cpu: "1", memory: 512Mi}
      limits: {memory: 2Gi}
  ingest:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1Gi}
  builder:
    replicas: 2
    settings:
      build-workers: 1 # the default counts the node's cores, and not the pod's
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {memory: 4Gi}

service:
  type: ClusterIP

# For the Prometheus Operator.
podMonitor:
  enabled: false

serviceAccountName: ""
nodeSelector: {}
tolerations: []

# For certificates and the like.
volumes: []
volumeMounts: []

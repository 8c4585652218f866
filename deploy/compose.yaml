# anytimerec on one machine, with Kafka and Prometheus. Every port is published on loopback only.
#
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec anytimerec cat /keys/operator
name: anytimerec

x-anytimerec: &anytimerec
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - data:/data
    - keys:/keys

services:
  # Listening beyond loopback needs a key, and so does Prometheus. This makes one at the first start.
  key:
    <<: *anytimerec
    entrypoint: [sh, -c]
    command: ["test -s /keys/operator || anytimerec key create --operator > /keys/operator"]

  anytimerec:
    <<: *anytimerec
    environment:
      ANYTIMEREC_KAFKA: kafka:19092
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
    depends_on:
      key:
        condition: service_completed_successfully
      kafka:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - keys:/keys:ro
      - prometheus:/prometheus
    depends_on:
      key:
        condition: service_completed_successfully
    restart: unless-stopped

volumes:
  data:
  kafka:
  keys:
  prometheus:

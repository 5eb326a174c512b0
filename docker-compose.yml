# Needs four passwords in .env; docs/reference/hosting.md shows how to make them.
name: probewise

x-probewise: &probewise
  build: .  # with no `image`: builds that share a tag race for it. They still share their layers.
  pull_policy: build
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment: &settings
    PROBEWISE_DATABASE_URL: postgresql://probewise_service:${SERVICE_PASSWORD:?set it in .env}@postgres/probewise
    PROBEWISE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    PROBEWISE_MLLP_HOST: 0.0.0.0  # inside the container; MLLP_ADDRESS says where it is published
    PROBEWISE_ARCHIVE_URL: ${PROBEWISE_ARCHIVE_URL:-/archive}
    # A variable without a value comes from .env, if it is there.
    PROBEWISE_WEBHOOK_ALLOW:
    PROBEWISE_DELIVERY_SECONDS:
    PROBEWISE_MLLP_PORT:
    PROBEWISE_MLLP_PROBLEM:
    PROBEWISE_HL7_PROCESSING_ID:
    PROBEWISE_HL7_UNFILTERED:
    PROBEWISE_HL7_ENCODING:
    PROBEWISE_HARMLESS_PARTS:
    PROBEWISE_TIME_ZONE:
    PROBEWISE_LOG_LEVEL:
    PROBEWISE_BATCH_CASES:
    PROBEWISE_BATCH_SECONDS:
    PROBEWISE_DECISION_SECONDS:
    PROBEWISE_MODEL_CACHE_BYTES:
    PROBEWISE_MAX_BACKLOG:
    PROBEWISE_MAX_HELD:
    PROBEWISE_HOLD_SECONDS:
    PROBEWISE_KEEP_FEED_DAYS:
    PROBEWISE_KEEP_REPEATS_DAYS:
    PROBEWISE_KEEP_DELIVERIES_DAYS:
    PROBEWISE_KEEP_RESOLVED_DAYS:
    PROBEWISE_KEEP_JOBS_DAYS:
    PROBEWISE_KEEP_HELD_DAYS:
    PROBEWISE_STREAM_LENGTH:
    PROBEWISE_REPUBLISH_SECONDS:
    PROBEWISE_SEAL_SECONDS:
    PROBEWISE_STALL_SECONDS:
    PROBEWISE_MAX_REQUEST_BYTES:
    PROBEWISE_MAX_BATCH_RESULTS:
    PROBEWISE_MAX_ATTRIBUTES:
    PROBEWISE_MAX_JOINT_ATTRIBUTES:
    PROBEWISE_MAX_LABELS:
    PROBEWISE_MAX_CATEGORIES:
    PROBEWISE_MAX_TABLE_BYTES:
    PROBEWISE_MAX_TABLE_CELLS:
    PROBEWISE_MAX_MODEL_BYTES:
    PROBEWISE_MAX_JOB_FILE_BYTES:
    PROBEWISE_MAX_CASE_EVENTS:
    PROBEWISE_MAX_JSON_DEPTH:
    FORWARDED_ALLOW_IPS:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_ENDPOINT_URL:
    AWS_DEFAULT_REGION:
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-often: &often {interval: 10s, timeout: 8s, retries: 6, start_period: 30s}

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=2GB, -c, autovacuum_naptime=5s, -c, random_page_cost=1.1]
    shm_size: 256mb
    environment:
      POSTGRES_USER: probewise_owner
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?set it in .env}
      POSTGRES_DB: probewise
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, probewise_owner, --dbname, probewise]

  redis:
    image: valkey/valkey:9
    restart: unless-stopped
    # A power cut can damage the end of the append-only file. The server would then not start.
    command:
      - sh
      - -c
      - |
        for part in appendonlydir/*.aof; do
          if [ -e $$part ] && ! valkey-check-aof $$part; then
            cp $$part $${part%.aof}.damaged && echo y | valkey-check-aof --fix $$part
          fi
        done
        exec docker-entrypoint.sh valkey-server --requirepass "$$REDISCLI_AUTH" --appendonly yes --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]

  migrate:
    <<: *probewise
    command: [probewise, migrate]
    restart: "no"
    environment:
      PROBEWISE_DATABASE_URL: postgresql://probewise_owner:${OWNER_PASSWORD:?set it in .env}@postgres/probewise
      PROBEWISE_SERVICE_PASSWORD: ${SERVICE_PASSWORD:?set it in .env}
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *probewise
    command: [probewise, api, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
      - ${MLLP_ADDRESS:-127.0.0.1}:${PROBEWISE_MLLP_PORT:-}:${PROBEWISE_MLLP_PORT:-2575}
    volumes: ["archive:/archive:ro"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *probewise
    command: [probewise, worker]
    environment:
      <<: *settings
      PROBEWISE_SIGNING_KEY_FILE: /keys/signing-key.pem
      PROBEWISE_LAST_CHECKPOINT_FILE: /keys/last-checkpoint.json
      HTTP_PROXY:
      HTTPS_PROXY:
      NO_PROXY:
    volumes: [keys:/keys, archive:/archive]
    deploy: {replicas: 2}
    healthcheck:
      <<: *often
      test: [CMD, probewise, worker, --check]

  metrics-key:
    <<: *probewise
    command: [probewise, keys, ensure, prometheus, --role, metrics, --file, /metrics-key/key]
    restart: "no"
    user: nobody  # as Prometheus runs, since only its owner can read the key
    volumes: [prometheus-key:/metrics-key]

  prometheus:
    image: prom/prometheus:v3.5.0
    user: nobody
    restart: unless-stopped
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus-key:/metrics-key:ro", "prometheus:/prometheus"]
    depends_on:
      metrics-key: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    entrypoint: [sh, /deploy/start.sh]
    command: [/bin/alertmanager, --storage.path=/alertmanager]
    environment:
      ALERT_WEBHOOK_URL:
      ALERT_SLACK_URL:
      ALERT_EMAIL_TO:
      ALERT_EMAIL_FROM:
      ALERT_SMTP_SERVER:
      ALERT_SMTP_USER:
      ALERT_SMTP_PASSWORD:
      ALERT_SMTP_TLS:
    volumes: ["./deploy/alertmanager:/deploy:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

volumes:
  prometheus-key:
  prometheus:
  alertmanager:
  grafana:
  postgres:
  redis:
  keys:
  archive:

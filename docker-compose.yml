# A cluster on one host. docs/operations.md says how to set the three secrets and start it.
name: measurefit

x-cluster: &cluster
  MEASUREFIT_DATABASE_URL: postgresql://measurefit:${POSTGRES_PASSWORD:?Set it to random letters and digits}@postgres:5432/measurefit
  MEASUREFIT_BROKER_URL: redis://:${REDIS_PASSWORD:?Set it to random letters and digits}@redis:6379/0
  MEASUREFIT_STORAGE_URL: file:///storage

x-measurefit: &measurefit
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  volumes:
    - storage:/storage
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  api:
    <<: *measurefit
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *cluster
      MEASUREFIT_API_KEYS: ${MEASUREFIT_API_KEYS:?Set it to a random key for the API}
      MEASUREFIT_PREDICT_KEYS: ${MEASUREFIT_PREDICT_KEYS:-}
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *measurefit
    command: [worker, --concurrency, "${WORKER_THREADS:-2}"]
    environment: *cluster
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD-SHELL, 'find "$$MEASUREFIT_DATA_DIR/worker-ready" -mmin -1 | grep -q .']
      interval: 10s
      start_period: 3m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: measurefit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to random letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, measurefit]
      interval: 5s

  # It holds only rounds that are under way, so it needs no disk.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it to random letters and digits}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it to random letters and digits}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

volumes:
  postgres:
  storage:

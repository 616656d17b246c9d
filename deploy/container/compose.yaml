# export POSTGRES_PASSWORD=$(openssl rand -hex 16) RANKWISE_ADMIN_TOKEN=$(openssl rand -hex 32)
# docker compose -f deploy/container/compose.yaml up --build
name: rankwise

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rankwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, rankwise]
      interval: 2s
      retries: 30

  rankwised:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      RANKWISE_DATABASE_URL: postgres://rankwise@postgres/rankwise
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      RANKWISE_ADMIN_TOKEN: ${RANKWISE_ADMIN_TOKEN:?set RANKWISE_ADMIN_TOKEN}
    # Give the daemon a certificate before publishing this on another address.
    ports:
      - 127.0.0.1:7447:7447
    healthcheck:
      test: [CMD, rankwise, whoami, --timeout, "2"]
      interval: 10s
    stop_grace_period: 20s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  store:

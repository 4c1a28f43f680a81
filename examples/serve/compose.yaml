# Three replicas behind nginx, on PostgreSQL, with one worker. README.md has the steps.
x-paceline: &paceline
  build: { context: ../.., dockerfile: examples/serve/Dockerfile }
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: paceline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=paceline]
      interval: 2s

  paceline:
    <<: *paceline
    command: [paceline, serve, --host, 0.0.0.0, --public-url, "https://localhost:8443"]
    deploy: { replicas: 3 }
    # Longer than --grace, so that a replica ends its drain before it is killed.
    stop_grace_period: 30s
    environment:
      PACELINE_DATABASE_URL: postgresql://paceline:${POSTGRES_PASSWORD:?}@postgres/paceline
      PACELINE_TOKEN: ${PACELINE_TOKEN:?}
    depends_on:
      postgres: { condition: service_healthy }

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    ports: ["127.0.0.1:8443:8443"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro", "./tls:/etc/nginx/tls:ro"]
    depends_on:
      paceline: { condition: service_healthy, restart: true }

  worker:
    <<: *paceline
    command: [paceline, worker, --group, greeters, greetings]
    # So that "localhost", the certificate's name, is nginx. With a real name, leave this out.
    network_mode: service:nginx
    healthcheck: { disable: true }
    environment:
      PACELINE_URL: https://localhost:8443
      # Better: paceline token create greeters --role submitter --group greeters
      PACELINE_TOKEN: ${PACELINE_TOKEN:?}
      REQUESTS_CA_BUNDLE: /tls/cert.pem
    volumes: ["./tls/cert.pem:/tls/cert.pem:ro"]

volumes:
  store:

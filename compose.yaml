services:
  staytrue:
    build: .
    env_file: .env
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    ports:
      - 127.0.0.1:8420:8420 # the dashboard, for this machine alone
    extra_hosts:
      - host.docker.internal:host-gateway # a model server on this machine
    volumes:
      - ./config.toml:/data/config.toml:ro
      - data:/data
      - models:/cache

volumes:
  data:
  models:

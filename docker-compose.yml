# Make .env as docs/deploy.md says, and then: docker compose up
# More workers: docker compose up --scale agent=3 --scale delivery=3
name: lastword

x-role: &role
  build: .
  env_file:
    - path: .env
      required: false
  environment:
    LASTWORD_REDIS_URL: ${ROLES_REDIS_URL:-redis://:${REDIS_PASSWORD}@redis:6379}
    LASTWORD_HTTP__HOST: 0.0.0.0
    LASTWORD_HTTP__PORT: "8080"
  volumes:
    - ./config:/config:ro  # lastword.yaml and tool files
  extra_hosts: ["host.docker.internal:host-gateway"]  # for a model that runs on the host
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -ISc
      - |
        import http.client, os, sys
        role = http.client.HTTPConnection("127.0.0.1", int(os.environ["LASTWORD_HTTP__PORT"]))
        for probe in "/healthz", "/readyz":
            role.request("GET", probe)
            if (verdict := role.getresponse().read().decode().strip()) != "ok":
                sys.exit(verdict)
    interval: 10s
    timeout: 5s
    start_period: 60s
  restart: unless-stopped
  stop_grace_period: 45s  # turns in progress get 25 s, and closing takes some more
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Any user of the host can reach a container's address, so Redis needs a password even unpublished.
x-login: &login
  image: redis:7.4-alpine
  environment:  # redis-cli reads it too, in the health check and under docker compose exec
    REDISCLI_AUTH: ${REDIS_PASSWORD:?add one with `echo REDIS_PASSWORD=$$(openssl rand -hex 32) >> .env`}

x-redis: &redis
  <<: *login
  entrypoint:  # The password goes in on stdin, since any user of the host can read a command line.
    - sh
    - -c
    - |
      exec docker-entrypoint.sh "$$@" - <<END
      requirepass "$$REDISCLI_AUTH"
      masterauth "$$REDISCLI_AUTH"
      END
    - sh
  restart: unless-stopped

x-node: &node
  <<: *redis
  profiles: [cluster]
  command: >-
    redis-server --dir /data --appendonly yes --appendfsync always --save ""
    --maxmemory ${REDIS_MAXMEMORY:-0} --maxmemory-policy noeviction
    --cluster-enabled yes --cluster-node-timeout 5000 --cluster-require-full-coverage no

services:
  ingress:
    <<: *role
    command: [ingress]
    ports: ["127.0.0.1:${LASTWORD_HTTP__PORT:-8080}:8080"]

  agent:
    <<: *role
    command: [agent]

  delivery:
    <<: *role
    command: [delivery]

  watchdog:
    <<: *role
    command: [watchdog]

  redis:
    <<: *redis
    command: >-
      redis-server --dir /data --appendonly yes --appendfsync always --save ""
      --maxmemory ${REDIS_MAXMEMORY:-0} --maxmemory-policy noeviction
    ports: ["127.0.0.1:${REDIS_PORT:-6380}:6379"]  # 6379 is often taken by the host's own Redis
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      timeout: 2s
      start_period: 120s

  # The profile `archive` adds its database: docs/archive.md. With no password it will not start.
  postgres:
    profiles: [archive]
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: lastword
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lastword]
      interval: 5s
      start_period: 120s
    restart: unless-stopped

  # The profile `cluster` adds three primaries, each with a replica: docs/deploy.md.
  node1: {<<: *node, volumes: ["node1:/data"]}
  node2: {<<: *node, volumes: ["node2:/data"]}
  node3: {<<: *node, volumes: ["node3:/data"]}
  node4: {<<: *node, volumes: ["node4:/data"]}
  node5: {<<: *node, volumes: ["node5:/data"]}
  node6: {<<: *node, volumes: ["node6:/data"]}

  # It forms the cluster once. Later it tells the nodes their new addresses.
  form-cluster:
    <<: *login
    profiles: [cluster]
    depends_on: [node1, node2, node3, node4, node5, node6]
    restart: on-failure
    command:
      - sh
      - -ec
      - |
        for node in node1 node2 node3 node4 node5 node6; do
          redis-cli -e -h $$node ping
          nodes="$$nodes $$(getent hosts $$node | cut -d ' ' -f 1):6379"
        done
        if redis-cli -h node1 cluster info | grep -q '^cluster_slots_assigned:0'; then
          exec redis-cli --cluster create $$nodes --cluster-replicas 1 --cluster-yes
        fi
        for node in $$nodes; do redis-cli -h node1 cluster meet $${node%:*} 6379; done

volumes:
  redis:
  postgres:
  node1:
  node2:
  node3:
  node4:
  node5:
  node6:

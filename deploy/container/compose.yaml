# Three nodes behind HAProxy, with Prometheus. docs/deployment.md has the commands.
name: raftbus

x-raftbus: &raftbus
  image: raftbus
  # The files of `raftbus init` are for their owner alone.
  user: ${RAFTBUS_USER:?set RAFTBUS_USER to your user and group ids, as in 1000:1000}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *raftbus
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 60s # above drain_timeout
  sysctls:
    net.ipv4.ip_unprivileged_port_start: 0
  ulimits:
    nofile: 65536

services:
  bus1:
    <<: *node
    volumes: ["./raftbus-cluster/node-1:/etc/raftbus"]
    networks: { default: { ipv4_address: 172.28.71.11 } }
  bus2:
    <<: *node
    volumes: ["./raftbus-cluster/node-2:/etc/raftbus"]
    networks: { default: { ipv4_address: 172.28.71.12 } }
  bus3:
    <<: *node
    volumes: ["./raftbus-cluster/node-3:/etc/raftbus"]
    networks: { default: { ipv4_address: 172.28.71.13 } }

  # The command line: docker compose run --rm cli cluster status
  cli:
    <<: *raftbus
    profiles: [cli]
    build: { context: ../.., dockerfile: deploy/container/Dockerfile }
    working_dir: /work
    environment:
      RAFTBUS_CONTEXT: raftbus-cluster/context.json
    volumes: [".:/work"]

  haproxy:
    image: haproxy:2.8
    restart: unless-stopped
    depends_on: [bus1, bus2, bus3]
    sysctls:
      net.ipv4.ip_unprivileged_port_start: 0
    volumes: ["../haproxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:5671:5671", "127.0.0.1:443:443"]
    networks: { default: { ipv4_address: 172.28.71.10 } }

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    volumes: ["../prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

# HAProxy looks the nodes up once, and they trust it by its address, so those are fixed.
networks:
  default:
    ipam:
      config: [{ subnet: 172.28.71.0/24, ip_range: 172.28.71.128/25 }]

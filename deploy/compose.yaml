# One server with SQLite. docs/operating.md explains it.
name: takosumi

services:
  takosumi:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    ports:
      - "127.0.0.1:8080:8080" # for a TLS proxy on this machine
    environment:
      TAKOSUMI_PUBLIC_URL: ${TAKOSUMI_PUBLIC_URL:-http://localhost:8080}
      TAKOSUMI_LOG_FORMAT: json
    env_file:
      - path: takosumi.env # further settings
        required: false
    volumes:
      - home:/var/lib/takosumi
    # More than drain_seconds + stop_grace_seconds + 30. After it, Docker kills OpenTofu.
    stop_grace_period: 180s
    devices: [/dev/net/tun] # for each Run's own network
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      # For the sandbox, which must make a user namespace, mount in it, and mount its own /proc.
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined

volumes:
  home:

# The sidecar before your agent's image, on http://127.0.0.1:8011:
#   AGENT_IMAGE=my-agent A2A_TOKEN=$(openssl rand -hex 32) docker compose up --build
name: a2a-sidecar
services:
  agent:
    image: ${AGENT_IMAGE:?set AGENT_IMAGE to the image of your agent}
  sidecar:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    # Compose stops services in the reverse of this order, so running tasks still have their agent.
    depends_on: [agent]
    stop_grace_period: 630s
    environment:
      A2A_TOKEN: ${A2A_TOKEN:?set A2A_TOKEN to the secret that callers send}
      A2A_SIDECAR_STORE: /var/lib/a2a-sidecar/tasks.db
    ports:
      - 127.0.0.1:8011:8011
    volumes:
      # The folder, because an editor that replaces the file would leave a mount of the file stale.
      - ./config:/etc/a2a-sidecar:ro
      - store:/var/lib/a2a-sidecar
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
volumes:
  store:

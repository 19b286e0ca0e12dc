# On the network, for the Sekuire platform: a token at the door and a key for the agent.
listen: 0.0.0.0:8011
manifest: sekuire.yml
auth:
  tokens: { platform: "{{ env.SIDECAR_TOKEN }}" }
agent:
  url: http://127.0.0.1:8000
  headers: { Authorization: "Bearer {{ env.AGENT_KEY }}" }
  timeout: 2m
skills:
  summarize:
    description: Summarize a document
    request:
      path: /v1/summarize
      body:
        document: "{{ text }}"
        max_words: "{{ data.max_words | default(100) }}"
        workspace: "{{ context.workspace_id }}"
    reply:
      - when: body.error
        fail: "{{ body.error.message }}"
      - message: "{{ body.summary }}"

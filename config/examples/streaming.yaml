# An agent that streams server-sent events and keeps its own conversations.
agent:
  url: http://127.0.0.1:8000
  health: /health
  idle_timeout: 60s
skills:
  chat:
    request:
      path: /chat/stream
      body: { message: "{{ text }}", session_id: "{{ conversation }}" }
    reply:
      - append: "{{ body.delta }}"
      - when: raw == '[DONE]'
        done: true

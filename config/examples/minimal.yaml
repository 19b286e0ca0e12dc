# An agent that takes {"message": "…"} and answers {"reply": "…"}.
agent:
  url: http://127.0.0.1:8000
skills:
  chat:
    request:
      path: /chat
      body: { message: "{{ text }}" }
    reply:
      message: "{{ body.reply }}"

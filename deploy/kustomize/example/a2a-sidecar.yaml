name: Summarizer
agent:
  url: http://127.0.0.1:8000
auth:
  tokens:
    platform: "{{ file('token') }}" # the key "token" of the Secret
skills:
  summarize:
    description: Summarize a document
    request:
      path: /v1/summarize
      body: { document: "{{ text }}" }
    reply:
      message: "{{ body.summary }}"

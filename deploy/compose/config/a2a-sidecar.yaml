name: Summarizer
agent:
  url: http://agent:8000
auth:
  tokens:
    platform: "{{ env.A2A_TOKEN }}"
skills:
  summarize:
    description: Summarize a document
    request:
      path: /v1/summarize
      body: { document: "{{ text }}" }
    reply:
      message: "{{ body.summary }}"

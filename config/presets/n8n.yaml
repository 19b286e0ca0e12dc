# An n8n workflow that starts with a public Chat Trigger. Its chat URL can be agent.url.
description: Ask an n8n workflow
with:
  path: "" # such as /webhook/ID/chat, if agent.url is only the server
  output: output # the last node's field with the answer
health: "{{ agent.origin | safe }}{{ (agent.path | split('/webhook'))[0] }}/healthz"
request:
  path: "{{ with.path }}"
  body: { action: sendMessage, chatInput: "{{ prompt }}", sessionId: "{{ conversation }}" }
# The workflow decides whether to stream, and labels both kinds of reply as JSON. A plain one is
# a single line.
format: ndjson
reply:
  - when: status == 404
    fail: n8n has no such chat; the workflow must be active and its chat public
  - when: body.type == 'error'
    fail: "{{ body.content | lines | first if body.content }}"
  - when: body.executionStarted
    fail: the workflow does not answer over this request; set its Response Mode to the last node, or to streaming
  - when: body.type == 'item'
    append: "{{ body.content }}"
  # Each node that streams has its own beginning and end.
  - when: body.type in ['begin', 'item', 'end']
    note: { last: "{{ body.type }}" }
  - when: closed and notes.last == 'end'
    done: true
  - when: not notes.last and body.type != 'keepalive'
    message: "{{ (body[0] if body is sequence else body)[with.output] }}"

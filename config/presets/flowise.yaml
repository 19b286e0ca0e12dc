# A Flowise chatflow or agentflow.
description: Ask a Flowise flow
requires: [flow]
health: /api/v1/ping
accepts: [image/*]
# Flowise keeps one stream for each chat id, so a second call would get the first one's answer.
one_at_a_time: true
# A cancel request stops whatever runs in the chat, so only a turn that has begun may send one.
before: &begin
  save: { flowise_running: "{{ conversation }}" }
request:
  path: /api/v1/prediction/{{ with.flow }}
  body:
    question: "{{ prompt }}"
    chatId: "{{ conversation }}"
    streaming: true
    uploads:
      $if: files
      $value:
        - $for: image in files
          type: "{{ 'file' if image.bytes else 'url' }}"
          name: "{{ image.name or 'image.' ~ (image.media_type | split('/'))[1] }}"
          mime: "{{ image.media_type }}"
          data: "{{ image | as_url }}"
reply:
  - when: body.success is false
    fail: "{{ body.message | lines | first }}"
  - when: body.event == 'error'
    fail: "{{ body.data | lines | first }}"
  - when: body.event == 'abort' or (body.event == 'agentFlowEvent' and body.data == 'TERMINATED')
    fail: the answer was cut short, as the flow was stopped
  - when: body.event == 'token'
    append: "{{ body.data }}"
  - when: body.event == 'action'
    note: { node: "{{ body.data.data.nodeId }}" }
  # A flow that cannot stream answers with plain JSON.
  - when: not event
    note: { node: "{{ body.action.data.nodeId }}" }
    replace: "{{ body.text }}"
  - when: notes.node and (body.event == 'end' or not event)
    save: { flowise_node: "{{ notes.node }}", flowise_running: null }
    ask: "{{ (answer ~ '\\n\\nAnswer yes to proceed. Any other answer rejects, and is passed on as feedback.') | trim }}"
    next: answer
  - when: body.event == 'end'
    done: true
  - when: not event
    message: "{{ body.text }}"
    data: "{{ body.json }}"
steps:
  answer:
    before: *begin
    request:
      path: /api/v1/prediction/{{ with.flow }}
      body:
        question: "{{ text }}"
        chatId: "{{ conversation }}"
        streaming: true
        humanInput:
          type: "{{ 'proceed' if text | trim | trim('.!') | lower in ['yes', 'y', 'ok', 'approve', 'proceed'] else 'reject' }}"
          startNodeId: "{{ saved.flowise_node }}"
          feedback: "{{ text }}"
cancel:
  method: PUT
  path: /api/v1/chatmessage/abort/{{ with.flow }}/{{ saved.flowise_running }}

# The OpenAI Responses API. The history is sent each time, since few servers keep responses.
description: Chat with a language model
requires: [model]
with:
  system: null
  max_tokens: null
  stream: true
  # Added to agent.url, unless that is already the base URL of the API.
  prefix: "{{ '' if agent.path is endingwith '/v1' else '/v1' }}"
health: "{{ with.prefix }}/models"
accepts: [image/*]
request:
  path: "{{ with.prefix }}/responses"
  body:
    model: "{{ with.model | string }}"
    instructions: "{{ with.system }}"
    max_output_tokens: "{{ with.max_tokens }}"
    stream: "{{ with.stream }}"
    store: false
    input:
      - { $for: earlier in history, type: message, role: "{{ earlier.role }}", content: "{{ earlier.content }}" }
      - type: message
        role: user
        content:
          - { $if: prompt, type: input_text, text: "{{ prompt }}" }
          - { $for: image in files, type: input_image, image_url: "{{ image | as_url }}", detail: auto }
reply:
  # A refusal of our key can quote a part of it.
  - when: body.error or body.response.error or body.type == 'error' or event == 'error'
    fail: "{{ (body.error or body.response.error or body).message | lines | first if status not in [401, 403] }}"
  - when: body.type == 'response.output_text.delta'
    append: "{{ body.delta }}"
  - when: body.type == 'response.refusal.done'
    reject: the model refused to answer
  - when: not event or body.type in ['response.completed', 'response.incomplete', 'response.failed']
    note: { response: "{{ body.response or body }}" }
  - when: notes.response.status in ['incomplete', 'failed', 'cancelled']
    fail: "the answer was cut short ({{ notes.response.incomplete_details.reason or notes.response.status }})"
  # llama.cpp calls a response completed even when it ran into the limit.
  - when: with.max_tokens and (notes.response.usage.output_tokens or 0) >= with.max_tokens
    fail: the answer was cut short (max_output_tokens)
  - when: notes.response.status == 'completed' and answer
    done: true
  - when: notes.response.status == 'completed'
    message: "{{ notes.response.output | selectattr('type', 'eq', 'message') | map(attribute='content') | map('join_text') | join }}"

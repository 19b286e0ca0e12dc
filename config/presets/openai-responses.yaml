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
  - when: notes.response and notes.response.output | default([]) | selectattr('type', 'eq', 'function_call') | first
    fail: the answer was cut short (function_call)
  - when: notes.response.status == 'completed' and not answer
    replace: "{{ notes.response.output | selectattr('type', 'eq', 'message') | map(attribute='content') | map('join_text') | join }}"
  # llama.cpp calls a response completed even when it ran into this limit, or filled the context.
  - when: with.max_tokens and (notes.response.usage.output_tokens or 0) >= with.max_tokens
    fail: the answer was cut short (max_output_tokens)
  - when: notes.response.status == 'completed' and headers.server == 'llama.cpp'
    next: context_size
  - when: notes.response.status == 'completed'
    done: true
steps:
  context_size:
    request: { method: GET, path: "{{ with.prefix }}/models" }
    reply:
      # A server with one model takes any name for it.
      - note: { model: "{{ body.data | selectattr('id', 'eq', with.model | string) | first or body.data[0] }}" }
      - when: notes.model.meta.n_ctx and notes.response.usage.total_tokens >= notes.model.meta.n_ctx
        fail: the answer was cut short (the context is full)
      - done: true

# The Anthropic Messages API. Put the key in agent.headers, as x-api-key.
description: Chat with a language model
requires: [model]
with:
  system: null
  max_tokens: 4096
  stream: true
  version: "2023-06-01"
  # Added to agent.url, unless that already ends with it.
  prefix: "{{ '' if agent.path is endingwith '/v1' else '/v1' }}"
health: "{{ with.prefix }}/models"
accepts: [image/jpeg, image/png, image/gif, image/webp]
request:
  path: "{{ with.prefix }}/messages"
  headers: { anthropic-version: "{{ with.version }}" }
  body:
    model: "{{ with.model | string }}"
    system: "{{ with.system }}"
    max_tokens: "{{ with.max_tokens }}"
    stream: "{{ with.stream }}"
    messages:
      - { $for: earlier in history, $value: "{{ earlier }}" }
      - role: user
        content:
          - $for: image in files
            type: image
            source:
              $merge:
                - { $if: image.bytes, type: base64, media_type: "{{ image.media_type | lower }}", data: "{{ image.bytes }}" }
                - { $if: not image.bytes, type: url, url: "{{ image | as_url }}" }
          - { $if: prompt, type: text, text: "{{ prompt }}" }
reply:
  # A refusal of our key can quote a part of it.
  - when: body.error or event == 'error'
    fail: "{{ body.error.message | lines | first if status not in [401, 403] }}"
  - append: "{{ body.delta.text }}"
  - when: body.delta.stop_reason or body.stop_reason
    note: { stop: "{{ body.delta.stop_reason or body.stop_reason }}" }
  - when: notes.stop == 'refusal'
    reject: the model refused to answer
  - when: notes.stop in ['max_tokens', 'model_context_window_exceeded', 'tool_use', 'pause_turn']
    fail: "the answer was cut short ({{ notes.stop }})"
  - when: body.type == 'message_stop'
    done: true
  - when: not event
    message: "{{ body.content | join_text }}"

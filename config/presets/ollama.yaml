# Ollama's own chat API.
description: Chat with a language model
requires: [model]
with:
  system: null
  options: null # such as { temperature: 0, num_ctx: 8192 }
health: /api/version
accepts: [image/*]
request:
  path: /api/chat
  body:
    model: "{{ with.model | string }}"
    options: "{{ with.options }}"
    messages:
      - { $if: with.system, role: system, content: "{{ with.system }}" }
      - { $for: earlier in history, $value: "{{ earlier }}" }
      - role: user
        content: "{{ prompt }}"
        images:
          $if: files
          $value:
            - { $for: image in files, $value: "{{ image.bytes or reject('Ollama takes an image as bytes, not by URL') }}" }
reply:
  - when: body.error
    fail: "{{ body.error | lines | first }}"
  - append: "{{ body.message.content }}"
  - when: body.done_reason == 'length'
    fail: the answer was cut short (length)
  - when: body.message.tool_calls
    fail: the answer was cut short (tool_calls)
  - when: body.done
    done: true

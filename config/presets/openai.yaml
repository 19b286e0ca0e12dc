# OpenAI chat completions, as also served by vLLM, llama.cpp, LiteLLM, Ollama and many others.
description: Chat with a language model
requires: [model]
with:
  system: null
  stream: true
  # Added to agent.url, unless that is already the base URL of the API.
  prefix: "{{ '' if agent.path is endingwith '/v1' else '/v1' }}"
health: "{{ with.prefix }}/models"
accepts: [image/*]
request:
  path: "{{ with.prefix }}/chat/completions"
  body:
    model: "{{ with.model | string }}"
    stream: "{{ with.stream }}"
    messages:
      - { $if: with.system, role: system, content: "{{ with.system }}" }
      - { $for: earlier in history, $value: "{{ earlier }}" }
      - { $if: not files, role: user, content: "{{ prompt }}" }
      - $if: files
        role: user
        content:
          - { $if: prompt, type: text, text: "{{ prompt }}" }
          - { $for: image in files, type: image_url, image_url: { url: "{{ image | as_url }}" } }
reply:
  # A refusal of our key can quote a part of it.
  - when: body.error or event == 'error' or body.object == 'error'
    fail: "{{ (body.error.message or body.error or body.message) | lines | first if status not in [401, 403] }}"
  - append: "{{ body.choices[0].delta.content }}"
  - when: body.choices[0].delta.refusal or body.choices[0].message.refusal
    reject: the model refused to answer
  - when: body.choices[0].finish_reason in ['length', 'model_length', 'content_filter', 'tool_calls', 'function_call', 'abort', 'error']
    fail: "the answer was cut short ({{ body.choices[0].finish_reason }})"
  - when: raw == '[DONE]'
    done: true
  - when: not event
    message: "{{ body.choices[0].message.content }}"

# A chain served by LangServe.
description: Ask a LangChain chain
with:
  path: "" # as given to add_routes
  input: null # the input's field for the message; read from the chain's schema if left out
  output: null # the output's field with the answer, if it is not content, output or answer
  session: session_id # the configurable field that names the conversation
health: "{{ with.path }}/input_schema"
before:
  - when: with.input
    note: { field: "{{ with.input }}" }
  - when: notes.field is undefined
    next: schema
request:
  path: "{{ with.path }}/stream"
  body:
    $merge:
      - { $if: not notes.field and not notes.takes_object, input: "{{ prompt }}" }
      - { $if: not notes.field and notes.takes_object, input: "{{ data }}" }
      - $if: notes.field and not notes.takes_messages
        input: { "{{ notes.field }}": "{{ prompt }}" }
      - $if: notes.field and notes.takes_messages
        input:
          "{{ notes.field }}":
            - { $for: earlier in history, type: "{{ 'human' if earlier.role == 'user' else 'ai' }}", content: "{{ earlier.content }}" }
            - { type: human, content: "{{ prompt }}" }
    config: { configurable: { "{{ with.session }}": "{{ conversation }}" } }
reply:
  - when: status == 422
    fail: "the chain does not take this input: {{ body.detail[0].msg }}"
  - when: event == 'error'
    fail: "{{ body.message | lines | first }}"
  - when: event == 'data'
    note:
      piece: "{{ body[with.output] if with.output else body if body is string else body.output or body.answer or body }}"
      ending: "{{ notes.piece.response_metadata }}"
    append: "{{ (notes.piece.content if notes.piece is mapping else notes.piece) | join_text }}"
  - when: (notes.ending.finish_reason or notes.ending.stop_reason or notes.ending.done_reason) in ['length', 'max_tokens', 'MAX_TOKENS']
    fail: the answer was cut short (token limit)
  - when: event == 'data' and notes.piece is mapping
    note: { object: "{{ notes.piece }}" }
  - when: event == 'end' and not answer and notes.object and notes.object.content is undefined
    data: "{{ notes.object }}"
  - when: event == 'end'
    done: true
steps:
  schema:
    request: { method: GET, path: "{{ with.path }}/input_schema" }
    reply:
      - note:
          takes_object: "{{ body.type == 'object' }}"
          fields: "{{ (body.required or body.properties or []) | list }}"
          field: "{{ notes.fields[0] if notes.fields | length == 1 else false }}"
          takes_messages: "{{ notes.field and body.properties[notes.field].type == 'array' }}"
      - when: notes.takes_object and not notes.field and (text or data is undefined)
        reject: "this chain takes a data part alone, with: {{ notes.fields | join(', ') or 'its input' }}"
      - next: start

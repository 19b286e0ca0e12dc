# A chain served by LangServe.
description: Ask a LangChain chain
with:
  path: "" # as given to add_routes
  input: null # the input's field for the message; read from the chain's schema if left out
  output: null # the output's field with the answer, if it is not content, output or answer
  session: session_id # the configurable field that names the conversation
  stream: true
health: "{{ with.path }}/input_schema"
before:
  - when: with.input
    note: { field: "{{ with.input }}" }
  - when: notes.field is undefined
    next: schema
request:
  path: "{{ with.path }}/{{ 'stream' if with.stream else 'invoke' }}"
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
  - when: event == 'data' or not event
    note:
      output: "{{ body if event else body.output }}"
      piece: "{{ notes.output[with.output] if with.output else notes.output.output or notes.output.answer or notes.output }}"
      ending: "{{ notes.piece.response_metadata }}"
      text: "{{ notes.piece if notes.piece is string else notes.piece.content | join_text if notes.piece.type }}"
    append: "{{ notes.text }}"
  # Each model provider has its own key and words for why it stopped.
  - when: notes.ending
    note:
      stop: "{{ notes.ending.finish_reason or notes.ending.stop_reason or notes.ending.stopReason or notes.ending.done_reason or notes.ending.status }}"
  - when: notes.stop in ['length', 'max_tokens', 'MAX_TOKENS', 'model_context_window_exceeded']
    fail: the answer was cut short (token limit)
  - when: notes.stop in ['content_filter', 'content_filtered', 'refusal', 'SAFETY', 'RECITATION', 'incomplete']
    fail: "the answer was cut short ({{ notes.stop }})"
  - when: (event == 'data' or not event) and notes.text is undefined and notes.piece is defined
    note: { object: "{{ notes.piece }}", objects: "{{ (notes.objects or 0) + 1 }}" }
  - when: (event == 'end' or not event) and (answer or not notes.objects)
    done: true
  # Some chains stream an object as pieces to add up, and others as growing copies.
  - when: event == 'end' and notes.objects > 1
    fail: "the chain streams an object in pieces; name its text field in with.output, or set with.stream to false"
  - when: event == 'end' or not event
    data: "{{ notes.object }}"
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

# An endpoint of a Gradio app whose first parameter is text, such as a ChatInterface.
# Closing the connection cancels a call.
description: Ask a Gradio app
with:
  endpoint: chat # as listed at /gradio_api/info, with or without its slash
  extra: [] # values for the parameters after the first
health: /gradio_api/info
# The calls of one session share one queue of events, so each could get the other's answer.
one_at_a_time: true
request:
  path: /gradio_api/call/{{ with.endpoint | trim('/') }}
  body:
    session_hash: "{{ conversation }}"
    data:
      - "{{ prompt }}"
      - { $for: value in with.extra, $value: "{{ value }}" }
reply:
  note: { call: "{{ body.event_id }}" }
  next: result
steps:
  result:
    request: { method: GET, path: "/gradio_api/call/{{ with.endpoint | trim('/') }}/{{ notes.call }}" }
    reply:
      - when: event == 'error'
        fail: "{{ body.error | lines | first if body.error }}"
      - when: event == 'generating' and body[0] is string
        replace: "{{ body[0] }}"
      - when: event == 'complete' and not body
        fail: the answer was cut short, as the call was cancelled in Gradio
      - when: event == 'complete'
        message: "{{ body[0] }}"
        data: "{{ body[1:] | list if body[1:] | reject('none') | list }}"

# A Rasa assistant, through its REST channel. The bot's messages are joined by line breaks, and
# those with buttons, an image or custom JSON also come whole, as data.
description: Ask a Rasa assistant
health: /webhooks/rest/
request:
  path: /webhooks/rest/webhook
  query: { stream: true }
  body: { sender: "{{ conversation }}", message: "{{ prompt }}" }
format: ndjson # labelled as server-sent events
reply:
  - when: body.text
    note: { separator: "{{ '' if notes.separator is undefined else '\\n' }}" }
    append: "{{ notes.separator }}{{ body.text }}"
  - when: body.buttons or body.image or body.attachment or body.custom
    note: { rich: "{{ ((notes.rich or []) + [body]) | list }}" }
  # Rasa only logs an action's exception, so a reply with nothing in it is the one sign of failure.
  - when: closed
    message: "{{ answer }}"
    data: "{{ notes.rich }}"

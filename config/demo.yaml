name: Summarizer
description: Picks the key sentences of a text, and counts its words
store: memory
agent:
  url: http://127.0.0.1:8000
skills:
  summarize:
    description: Summarize a document
    request:
      path: /v1/summarize
      body: { document: "{{ text }}", sentences: 2 }
    reply:
      - when: body.problem
        fail: "{{ body.problem }}"
      - append: "{{ body.sentence }}"
      - when: event == 'end'
        done: true
  count:
    description: Count the words of a document
    request:
      path: /v1/count
      body: { document: "{{ text }}" }
    reply:
      - when: body.problem
        fail: "{{ body.problem }}"
      - data: "{{ body.counts }}"

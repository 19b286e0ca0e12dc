# yaml-language-server: $schema=../schema.json
# An agent that makes its own session ids, and sometimes asks a question back.
name: Travel desk
agent:
  url: http://127.0.0.1:8000
skills:
  book:
    description: Book a trip
    request:
      path: /chat
      body: { message: "{{ text }}", session_id: "{{ saved.session }}" }
    reply:
      - save: { session: "{{ body.session_id }}" }
      - when: body.question
        save: { question: "{{ body.question.id }}" }
        ask: "{{ body.question.text }}"
        next: answer
      - message: "{{ body.reply }}"
    steps:
      answer:
        request:
          path: /questions/{{ saved.question }}
          body: { answer: "{{ text }}" }

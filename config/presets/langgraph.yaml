# A graph on a LangGraph server. Each conversation is a thread.
description: Ask a LangGraph agent
with:
  assistant: agent # a graph's name, or an assistant's id
  input: messages # the state's key for the message
  output: messages # the state's key with the answer
health: /ok
accepts: [image/*]
# The result is read from the thread's state, which a later run would change.
one_at_a_time: true
before:
  - when: with.input != 'messages' and files
    reject: this graph takes no files
request:
  path: /threads/{{ conversation }}/runs/stream
  body:
    $merge: &run
      assistant_id: "{{ with.assistant }}"
      if_not_exists: create
      on_disconnect: cancel
      # A pause shows only in updates.
      stream_mode: [messages-tuple, updates]
    input:
      $merge:
        - { $if: with.input != 'messages', "{{ with.input }}": "{{ prompt }}" }
        - $if: with.input == 'messages'
          messages:
            - { $if: not files, role: user, content: "{{ prompt }}" }
            - $if: files
              role: user
              content:
                - { $if: prompt, type: text, text: "{{ prompt }}" }
                - { $for: image in files, type: image_url, image_url: { url: "{{ image | as_url }}" } }
reply:
  - when: status == 422
    fail: "{{ body.detail | lines | first }}"
  - when: event == 'error'
    fail: "{{ body.message | lines | first }}"
  - when: event == 'metadata'
    note: { run: "{{ body.run_id }}" }
    save: { langgraph_run: "{{ body.run_id }}" }
  - when: event == 'messages' and body[0].type in ['AIMessageChunk', 'ai']
    append: "{{ body[0].content | join_text }}"
  - when: event == 'updates'
    note: { has_run: true }
  - when: event == 'updates' and body.__interrupt__ is defined
    note: { pauses: "{{ body.__interrupt__ }}", asked: "{{ body.__interrupt__[0].value }}" }
  # Hanging up sooner would cancel the run.
  - when: closed and notes.pauses
    save: { langgraph_pause: "{{ notes.pauses[0].id or none }}", langgraph_run: null }
    ask: "{{ notes.asked.question or notes.asked.message or notes.asked }}"
    data: "{{ notes.asked if (notes.asked.question or notes.asked.message) and notes.asked | length > 1 }}"
    next: answer
  - when: closed and notes.pauses is defined
    fail: the graph stopped at a breakpoint; to ask the caller, use interrupt()
  # The stream of a cancelled run closes just as that of a finished one.
  - when: closed
    next: outcome
steps:
  answer:
    before:
      - note: { answer: "{{ data if data is defined and not text else prompt }}" }
    request:
      path: /threads/{{ conversation }}/runs/stream
      body:
        $merge: *run
        command:
          resume: "{{ {saved.langgraph_pause: notes.answer} if saved.langgraph_pause else notes.answer }}"
  outcome:
    request: { method: GET, path: "/threads/{{ conversation }}/runs/{{ notes.run }}" }
    reply:
      - when: body.status in ['pending', 'running']
        next: outcome
        after: 200ms
      # The thread's last message would be the answer to something else.
      - when: body.status == 'success' and not notes.has_run
        fail: no node of the graph ran; a question can be answered only until the conversation moves on
      - when: body.status == 'success'
        next: result
      - fail: "the answer was cut short: the run ended as {{ body.status }}"
  result:
    request: { method: GET, path: "/threads/{{ conversation }}/runs/{{ notes.run }}/join" }
    reply:
      - when: body.__error__
        fail: "{{ body.__error__.message | lines | first }}"
      - when: with.output != 'messages'
        message: "{{ body[with.output] }}"
      - note:
          last: "{{ body.messages[-1] }}"
          ending: "{{ notes.last.response_metadata }}"
          # Each model provider has its own key and words for why it stopped.
          stop: "{{ notes.ending.finish_reason or notes.ending.stop_reason or notes.ending.stopReason or notes.ending.done_reason or notes.ending.status }}"
      - when: notes.stop in ['length', 'max_tokens', 'MAX_TOKENS', 'model_context_window_exceeded']
        fail: the answer was cut short (token limit)
      - when: notes.stop in ['content_filter', 'content_filtered', 'refusal', 'SAFETY', 'RECITATION', 'incomplete']
        fail: "the answer was cut short ({{ notes.stop }})"
      - when: notes.last and (notes.last.type or notes.last.role) not in ['human', 'user']
        message: "{{ notes.last.content | join_text }}"
        data: "{{ body.structured_response }}"
      - fail: the graph added no message; if it answers elsewhere in its state, name that key in with.output
cancel:
  path: /threads/{{ conversation }}/runs/{{ saved.langgraph_run }}/cancel

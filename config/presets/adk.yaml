# An agent on Google ADK's API server. Closing the connection cancels a run.
description: Ask an ADK agent
requires: [app]
with:
  # ADK shares `user:` state and memory between a user's sessions, so by default each conversation
  # is a user of its own.
  user: null
health: /health
# ADK refuses to write to a session that another run has changed.
one_at_a_time: true
request:
  path: /run_sse
  body:
    $merge: &run
      appName: "{{ with.app }}"
      userId: "{{ with.user or conversation }}"
      sessionId: "{{ conversation }}"
      streaming: true
    newMessage:
      role: user
      parts:
        - { $if: prompt, text: "{{ prompt }}" }
        - $for: attached in files
          inlineData: { $if: attached.bytes, mimeType: "{{ attached.media_type }}", data: "{{ attached.bytes }}" }
          fileData: { $if: not attached.bytes, mimeType: "{{ attached.media_type }}", fileUri: "{{ attached | as_url }}" }
reply:
  - when: status == 404 and step == 'start' and body.detail is startingwith 'Session not found'
    next: create_session
  # The server's own text names its folders.
  - when: status == 404
    fail: the server does not know this app or this session
  - when: body.errorCode or body.error
    fail: "{{ (body.errorMessage or body.error or body.errorCode) | lines | first }}"
  - when: body.content.parts
    note:
      said: "{{ body.content.parts | rejectattr('thought') | join_text }}"
      calls: "{{ body.content.parts | map(attribute='functionCall') | select | list }}"
      unfinished: "{{ body.partial or notes.calls | length > 0 }}"
  - when: body.content.parts and body.partial
    append: "{{ notes.said }}"
  # An event that is not partial repeats the pieces before it, and the last one is the answer.
  - when: body.content.parts and not body.partial and (notes.said or body.content.parts | selectattr('inlineData') | first)
    note: { files: "{{ body.content.parts | map(attribute='inlineData') | select | list }}" }
    replace: "{{ notes.said }}"
  - when: body.finishReason and body.finishReason not in ['STOP', 'FINISH_REASON_UNSPECIFIED']
    fail: "the answer was cut short ({{ body.finishReason }})"
  - when: body.longRunningToolIds and not notes.request
    note:
      request: "{{ notes.calls | selectattr('name', 'startingwith', 'adk_request_') | first }}"
  - when: closed and notes.request.name == 'adk_request_input'
    save: &call { adk_call: { id: "{{ notes.request.id }}", name: "{{ notes.request.name }}" } }
    ask: "{{ notes.request.args.message }}"
    next: answer
  - when: closed and notes.request.name == 'adk_request_confirmation'
    save: *call
    ask: "May the agent call {{ notes.request.args.originalFunctionCall.name }}? Answer yes or no."
    data: "{{ notes.request.args.originalFunctionCall.args or none }}"
    next: answer
  - when: closed and notes.request
    fail: "the agent is waiting for {{ notes.request.name }}, which a caller cannot answer"
  - when: closed and notes.unfinished
    fail: the answer was cut short, or the agent is waiting for a tool
  - when: closed
    message: "{{ answer }}"
    files:
      - { $for: made in notes.files, name: "{{ made.displayName }}", media_type: "{{ made.mimeType }}", bytes: "{{ made.data }}" }
steps:
  create_session:
    request:
      path: /apps/{{ with.app }}/users/{{ with.user or conversation }}/sessions
      body: { sessionId: "{{ conversation }}" }
    reply:
      # 409: another replica has just made it.
      when: status in [200, 409]
      next: start
  answer:
    request:
      path: /run_sse
      body:
        $merge: *run
        newMessage:
          role: user
          parts:
            - functionResponse:
                id: "{{ saved.adk_call.id }}"
                name: "{{ saved.adk_call.name }}"
                response: >-
                  {{ data if data is mapping and not text
                     else {'result': prompt} if saved.adk_call.name == 'adk_request_input'
                     else {'confirmed': text | trim | trim('.!') | lower in ['yes', 'y', 'ok', 'approve', 'confirm']} }}

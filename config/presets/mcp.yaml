# One tool of an MCP server over streamable HTTP, in the protocol versions up to 2025-11-25.
# Each conversation is a session.
description: Call a tool
requires: [tool]
with:
  argument: null # takes the text; without it, the tool takes only a data part
  conversation: null # an argument that takes the id of the conversation
  arguments: null # fixed arguments, which a caller cannot change
  path: "{{ '' if agent.path else '/mcp' }}"
before:
  - when: not saved.mcp_version
    next: initialize
  # A cancel request sees only what its own task saved.
  - save: { mcp_session: "{{ saved.mcp_session }}", mcp_version: "{{ saved.mcp_version }}" }
request:
  path: "{{ with.path }}"
  headers: &session
    accept: application/json, text/event-stream
    mcp-session-id: "{{ saved.mcp_session }}"
    mcp-protocol-version: "{{ saved.mcp_version }}"
  body:
    jsonrpc: "2.0"
    id: "{{ task_id }}"
    method: tools/call
    params:
      name: "{{ with.tool }}"
      arguments:
        $merge:
          - "{{ data }}"
          - $if: with.argument
            $value: { $if: text, "{{ with.argument }}": "{{ text }}" }
          - { $if: with.conversation, "{{ with.conversation }}": "{{ conversation }}" }
          - "{{ with.arguments }}"
      _meta: { progressToken: "{{ task_id }}" }
reply:
  # The session is gone, so the tool has not run. Some servers say so with 400.
  - when: status in [400, 404] and saved.mcp_session and not notes.is_new_session
    next: initialize
  - when: body.error
    fail: "{{ body.error.message | lines | first }}"
  - when: body.method and body.id is defined
    fail: "the tool asks for {{ body.method }} inside its open stream; only the preset mcp-stateless passes questions on"
  - when: body.result.isError
    fail: "{{ body.result.content | join_text('\\n') }}"
  - when: body.method == 'notifications/progress'
    progress: "{{ body.params.message }}"
  # A tool that returns nothing has still done its work.
  - when: body.result.content == [] and not body.result.structuredContent
    data: {}
  - when: body.result
    note:
      said: "{{ body.result.content | join_text('\\n') }}"
      others: "{{ body.result.content | default([]) | rejectattr('type', 'eq', 'text') | list }}"
    message: "{{ notes.said }}"
    # Servers wrap a plain text in an object, too.
    data: "{{ body.result.structuredContent if body.result.structuredContent != {'result': notes.said} }}"
    files:
      - $for: block in notes.others
        name: "{{ block.name }}"
        media_type: "{{ block.mimeType or block.resource.mimeType }}"
        url: "{{ block.uri }}"
        bytes: "{{ block.resource.text | b64encode if block.resource.text is string else block.data or block.resource.blob }}"
steps:
  initialize:
    request:
      path: "{{ with.path }}"
      headers: { accept: "application/json, text/event-stream" }
      body:
        jsonrpc: "2.0"
        id: initialize
        method: initialize
        params:
          protocolVersion: "2025-11-25"
          capabilities: {}
          clientInfo: { name: a2a-sidecar, version: "1" }
    reply:
      - when: body.error
        fail: "{{ body.error.message | lines | first }}"
      - when: body.result
        note: { is_new_session: true }
        save:
          mcp_session: "{{ headers['mcp-session-id'] or none }}"
          mcp_version: "{{ body.result.protocolVersion }}"
        next: initialized
  initialized:
    request:
      path: "{{ with.path }}"
      headers: *session
      body: { jsonrpc: "2.0", method: notifications/initialized }
    format: plain
    reply: { next: start }
cancel:
  path: "{{ with.path }}"
  headers: *session
  body: { jsonrpc: "2.0", method: notifications/cancelled, params: { requestId: "{{ task_id }}" } }

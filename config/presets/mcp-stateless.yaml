# One tool of an MCP server over streamable HTTP, in the protocol version 2026-07-28, which has
# no sessions. Closing the connection cancels a call.
description: Call a tool
requires: [tool]
with:
  argument: null # takes the text; without it, the tool takes only a data part
  conversation: null # an argument that takes the id of the conversation
  arguments: null # fixed arguments, which a caller cannot change
  path: "{{ '' if agent.path else '/mcp' }}"
before:
  - note:
      arguments:
        $merge:
          - "{{ data }}"
          - $if: with.argument
            $value: { $if: text, "{{ with.argument }}": "{{ text }}" }
          - { $if: with.conversation, "{{ with.conversation }}": "{{ conversation }}" }
          - "{{ with.arguments }}"
request:
  path: "{{ with.path }}"
  headers: &headers
    accept: application/json, text/event-stream
    mcp-protocol-version: "2026-07-28"
    mcp-method: tools/call
    mcp-name: "{{ with.tool }}"
  body:
    jsonrpc: "2.0"
    id: 1
    method: tools/call
    params: &call
      name: "{{ with.tool }}"
      arguments: "{{ notes.arguments }}"
      _meta:
        io.modelcontextprotocol/protocolVersion: "2026-07-28"
        io.modelcontextprotocol/clientInfo: { name: a2a-sidecar, version: "1" }
        io.modelcontextprotocol/clientCapabilities: { elicitation: { form: {} } }
        progressToken: 1
reply:
  - when: body.error
    fail: "{{ body.error.message | lines | first }}"
  - when: body.result.resultType == 'input_required'
    note:
      key: "{{ body.result.inputRequests | default({}) | first }}"
      form: "{{ body.result.inputRequests[notes.key].params if notes.key }}"
  - when: notes.form.requestedSchema
    save:
      mcp_question:
        key: "{{ notes.key }}"
        fields: "{{ notes.form.requestedSchema.properties }}"
        state: "{{ body.result.requestState }}"
        arguments: "{{ notes.arguments }}"
    ask: "{{ notes.form.message }}"
    data: "{{ notes.form.requestedSchema if notes.form.requestedSchema.properties | length > 1 }}"
    next: answer
  - when: body.result.resultType == 'input_required'
    fail: the tool asks for something other than a form, which a caller cannot give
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
  # The same call again, with the answer.
  answer:
    before:
      - note:
          arguments: "{{ saved.mcp_question.arguments }}"
          field: "{{ saved.mcp_question.fields | first }}"
          kind: "{{ saved.mcp_question.fields[notes.field].type if notes.field else 'boolean' }}"
          value: >-
            {{ text if notes.kind == 'string'
               else {'yes': true, 'true': true, 'no': false, 'false': false}[text | trim | lower] if notes.kind == 'boolean'
               else text | fromjson }}
      - when: data is not mapping and saved.mcp_question.fields | length > 1
        ask: "Answer with a data part that has: {{ saved.mcp_question.fields | join(', ') }}."
        next: answer
      - when: data is not mapping and notes.value is undefined
        ask: "Answer with {{ 'yes or no' if notes.kind == 'boolean' else 'a JSON ' ~ notes.kind }}."
        next: answer
    request:
      path: "{{ with.path }}"
      headers: *headers
      body:
        jsonrpc: "2.0"
        id: 2
        method: tools/call
        params:
          $merge: *call
          requestState: "{{ saved.mcp_question.state }}"
          inputResponses:
            "{{ saved.mcp_question.key }}":
              # A form without fields is a plain request for consent.
              action: "{{ 'decline' if not notes.field and notes.value is false else 'accept' }}"
              content: "{{ data if data is mapping else {notes.field: notes.value} if notes.field else {} }}"

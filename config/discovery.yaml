# How `init` and `run --agent` recognise a server. Each skill here is a probe; they run in order
# until one completes with a description of the server (`Found` in src/cli/discover/probe.rs).
# `data` holds the values of --with. A probe must never run the agent: it sends a POST only after
# a GET has shown which server this is.
limits: { body: 16MiB }
skills:
  langgraph:
    request: { method: GET, path: /info }
    reply: { when: "body.langgraph_py_version or body.langgraph_js_version or body.flags.assistants", next: assistants }
    steps:
      assistants:
        request: { path: /assistants/search, body: { limit: 1000 } }
        reply:
          - note:
              assistants:
                - $for: assistant in body
                  # The server makes one assistant for each graph, which answers to the graph's name.
                  value: "{{ assistant.graph_id if assistant.metadata.created_by == 'system' else assistant.assistant_id }}"
                  aliases: ["{{ assistant.assistant_id }}", "{{ assistant.name }}"]
                  id: "{{ assistant.assistant_id }}"
                  skill: "{{ assistant.name }}"
                  description: "{{ assistant.description }}"
              chosen:
                - $for: assistant in notes.assistants
                  $if: data.assistant in [assistant.value, assistant.id, assistant.skill] or body | length == 1
                  $value: "{{ assistant }}"
          - { when: notes.chosen | length == 1, next: schemas }
          - data: { server: a LangGraph server, preset: langgraph, option: assistant, choices: "{{ notes.assistants }}" }
      schemas:
        request: { method: GET, path: "/assistants/{{ notes.chosen[0].id }}/schemas" }
        reply:
          data:
            server: a LangGraph server
            preset: langgraph
            option: assistant
            keys: { question: input, answer: output }
            choices:
              - $merge:
                  - "{{ notes.chosen[0] }}"
                  - { $if: body.input_schema.properties and not body.input_schema.properties.messages, input: "{{ body.input_schema }}" }
                  - { $if: body.output_schema.properties and not body.output_schema.properties.messages, output: "{{ body.output_schema }}" }

  adk:
    request: { method: GET, path: /list-apps, query: { detailed: true } }
    reply:
      # Older versions ignore `detailed`, and list the names.
      when: body.apps is defined or (body[0] is string and body is not string)
      data:
        server: a Google ADK server
        preset: adk
        option: app
        choices:
          - { $for: "app in body.apps if body is mapping else body", value: "{{ app if app is string else app.name }}", description: "{{ app.description }}" }

  gradio:
    request: { method: GET, path: /gradio_api/info }
    reply:
      when: body.named_endpoints is mapping
      data:
        server: a Gradio app
        preset: gradio
        option: endpoint
        choices:
          - $for: endpoint in body.named_endpoints | items
            $if: endpoint[1].parameters[0].component == 'Textbox' and endpoint[1].returns
            value: "{{ endpoint[0] | trim('/') }}"
            aliases: ["{{ endpoint[0] }}"]
            description: "{{ endpoint[1].description }}"
            # Gradio does not fill in the defaults of a call that gives its values as a list.
            with:
              extra:
                $if: endpoint[1].parameters | length > 1
                $value: "{{ endpoint[1].parameters[1:] | map(attribute='parameter_default') | list }}"

  ollama:
    request: { method: GET, path: /api/version }
    reply: { when: body.version is string and body | length == 1, next: models }
    steps:
      models:
        request: { method: GET, path: /api/tags }
        reply:
          when: body.models is defined
          data:
            server: an Ollama server
            preset: ollama
            option: model
            paths: [/api, /api/chat, /api/generate]
            choices:
              - $for: model in body.models
                $if: "'embed' not in model.name and 'bert' not in (model.details.family or '')"
                value: "{{ model.name }}"
                aliases: ["{{ model.name | replace(':latest', '') }}"]
                skill: chat

  openai:
    request: { method: GET, path: /v1/models }
    reply:
      when: body.data[0].id and (body.object == 'list' or body.data[0].object == 'model')
      data: &openai
        server: an OpenAI-compatible server
        preset: openai
        option: model
        paths: &openai-paths [/v1, /v1/chat/completions, /v1/models]
        choices: &models
          - { $for: model in body.data, $if: "'embed' not in model.id", value: "{{ model.id }}", skill: chat }

  # After the one above, since a gateway that has both APIs answers in the form that it is asked in.
  anthropic:
    request: { method: GET, path: /v1/models, headers: { anthropic-version: "2023-06-01" } }
    reply:
      when: body.data[0].type == 'model'
      data: { server: the Anthropic Messages API, preset: anthropic, option: model, paths: [/v1, /v1/messages], choices: *models }

  # The base URL of an OpenAI-compatible API need not end in /v1.
  openai-base:
    before: { when: agent.path is endingwith '/v1', fail: the probes above find it one level up }
    request: { method: GET, path: /models }
    reply:
      when: body.data[0].object == 'model'
      data: { $merge: *openai, with: { prefix: "" }, paths: [/chat/completions] }

  dify:
    request: { method: GET, path: /v1/parameters }
    reply:
      when: body.user_input_form is defined
      data: { server: a Dify app, preset: dify, paths: [/v1, /v1/chat-messages], choices: [{ skill: chat }] }

  flowise:
    request: { method: GET, path: /api/v1/ping }
    reply: { when: raw == 'pong', next: flows }
    steps:
      flows:
        request: { method: GET, path: /api/v1/chatflows }
        reply:
          when: body[0].flowData
          data:
            server: a Flowise server
            preset: flowise
            option: flow
            choices:
              - { $for: flow in body, value: "{{ flow.id }}", skill: "{{ flow.name }}", aliases: ["{{ flow.name }}", "/api/v1/prediction/{{ flow.id }}"] }

  rasa:
    request: { method: GET, path: /version }
    reply:
      when: body.minimum_compatible_version
      data: &rasa { server: a Rasa assistant, preset: rasa, paths: [/webhooks/rest/webhook], choices: [{ skill: chat }] }

  # Without --enable-api, Rasa has only its channels.
  rasa-channel:
    request: { method: GET, path: /webhooks/rest/ }
    reply: { when: body.status == 'ok', next: greeting }
    steps:
      greeting:
        request: { method: GET, path: / }
        reply: { when: "'Rasa' in raw", data: *rasa }

  described:
    request: { method: GET, path: /openapi.json }
    reply:
      - note:
          chains:
            - $for: path in (body.paths or []) | list
              $if: path is endingwith '/input_schema' and '{' not in path and body.paths[path[:-13] ~ '/stream']
              $value: "{{ path[:-13] }}"
      - when: notes.chains
        data:
          server: a LangServe app
          preset: langserve
          option: path
          name: "{{ body.info.title }}"
          choices:
            - $for: path in notes.chains
              value: "{{ path }}"
              aliases: ["{{ path | trim('/') }}", "{{ path }}/invoke", "{{ path }}/stream", "{{ path }}/playground"]
      # It has not listed its models, perhaps for want of a key.
      - when: body.paths['/v1/chat/completions']
        data: { server: an OpenAI-compatible server, preset: openai, option: model, paths: *openai-paths, choices: [] }
      - &openapi
        when: body.openapi or body.swagger or raw is startingwith 'openapi:'
        data: { openapi: "{{ raw }}" }

  # Where other frameworks put the document.
  openapi-yaml: { request: { method: GET, path: /openapi.yaml }, reply: *openapi }
  spring: { request: { method: GET, path: /v3/api-docs }, reply: *openapi }
  aspnet: { request: { method: GET, path: /openapi/v1.json }, reply: *openapi }
  swashbuckle: { request: { method: GET, path: /swagger/v1/swagger.json }, reply: *openapi }
  nest: { request: { method: GET, path: /api-json }, reply: *openapi }
  swagger: { request: { method: GET, path: /swagger.json }, reply: *openapi }

  mcp:
    with:
      path: "{{ '' if agent.path is endingwith '/mcp' else '/mcp' }}"
    request: { method: GET, path: "{{ with.path }}", headers: { accept: application/json } }
    reply:
      - { when: status and body.jsonrpc, next: stateless }
      - { when: status == 405, next: elsewhere }
    steps:
      # A server that takes a POST at any path might take ours as a question.
      elsewhere:
        request: { method: GET, path: /a2a-sidecar-probe }
        reply: { when: status == 404, next: stateless }
      stateless:
        request:
          path: "{{ with.path }}"
          headers:
            accept: &both application/json, text/event-stream
            mcp-protocol-version: "2026-07-28"
            mcp-method: tools/list
          body:
            jsonrpc: "2.0"
            id: 1
            method: tools/list
            params:
              cursor: "{{ notes.cursor if notes.cursor }}"
              _meta:
                io.modelcontextprotocol/protocolVersion: "2026-07-28"
                io.modelcontextprotocol/clientInfo: &client { name: a2a-sidecar, version: "1" }
                io.modelcontextprotocol/clientCapabilities: {}
        reply:
          # An older server without sessions answers too, but names no type of result.
          - when: status not in [200, 401, 403] or body.error or (body.result and not body.result.resultType)
            next: initialize
          - &page
            when: body.result
            note:
              tools: "{{ ((notes.tools or []) + (body.result.tools | list)) | list }}"
              cursor: "{{ body.result.nextCursor or false }}"
          - { when: body.result.nextCursor, next: stateless, after: 1ms }
          - when: body.result
            data: &tools
              server: an MCP server
              preset: "{{ 'mcp' if notes.version else 'mcp-stateless' }}"
              option: tool
              each: true
              keys: { question: argument, conversation: conversation }
              with: { path: "{{ with.path if with.path and agent.path }}" }
              choices:
                - { $for: tool in notes.tools, value: "{{ tool.name }}", description: "{{ tool.description }}", input: "{{ tool.inputSchema }}" }
      initialize:
        request:
          path: "{{ with.path }}"
          headers: { accept: *both }
          body: { jsonrpc: "2.0", id: 2, method: initialize, params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: *client } }
        reply:
          when: body.result
          note: { session: "{{ headers['mcp-session-id'] or none }}", version: "{{ body.result.protocolVersion }}" }
          next: initialized
      initialized:
        request:
          path: "{{ with.path }}"
          headers: &session { accept: *both, mcp-session-id: "{{ notes.session }}", mcp-protocol-version: "{{ notes.version }}" }
          body: { jsonrpc: "2.0", method: notifications/initialized }
        format: plain
        reply: { next: tools }
      tools:
        request:
          path: "{{ with.path }}"
          headers: *session
          body: { jsonrpc: "2.0", id: "tools {{ notes.tools | default([]) | length }}", method: tools/list, params: { cursor: "{{ notes.cursor if notes.cursor }}" } }
        reply:
          - *page
          - { when: body.result.nextCursor, next: tools, after: 1ms }
          - { when: body.result, data: *tools }

  a2a:
    request: { method: GET, path: /.well-known/agent-card.json }
    reply:
      when: body.skills is defined and body.name
      reject: this server already speaks A2A, so its callers need no sidecar

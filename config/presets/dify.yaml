# A Dify chat, agent or chatflow app. The app's key, in the Authorization header, picks the app.
description: Ask a Dify app
with:
  inputs: {} # the app's variables
  time_limit: 1200 # the server's APP_MAX_EXECUTION_TIME, in seconds
  # Added to agent.url, unless that already ends with it.
  prefix: "{{ '' if agent.path is endingwith '/v1' else '/v1' }}"
health: "{{ with.prefix }}/parameters"
accepts: [image/*]
request:
  path: "{{ with.prefix }}/chat-messages"
  body:
    query: "{{ prompt }}"
    inputs: "{{ with.inputs }}"
    user: "{{ conversation }}"
    response_mode: streaming
    # Kept by skill, since an app does not know the conversations of another.
    conversation_id: "{{ saved.dify_conversations[skill] or '' }}"
    files:
      - $for: image in files
        type: image
        transfer_method: remote_url
        url: "{{ image | as_url if image.url else reject('Dify takes an image by URL, not as bytes') }}"
reply:
  - when: status == 404 and saved.dify_conversations[skill]
    save: { dify_conversations: { $merge: "{{ saved.dify_conversations }}", "{{ skill }}": null } }
    fail: Dify no longer has this conversation; the next message starts a new one
  - when: body.event == 'error' or status >= 400
    fail: "{{ body.message | lines | first }}"
  - when: body.task_id and body.conversation_id and not notes.has_ids
    note: { has_ids: true }
    save:
      dify_task: "{{ body.task_id }}"
      dify_conversations: { $merge: "{{ saved.dify_conversations }}", "{{ skill }}": "{{ body.conversation_id }}" }
  - when: body.event in ['message', 'agent_message']
    append: "{{ body.answer }}"
  - when: body.event == 'message_replace'
    replace: "{{ body.answer }}"
  - when: body.event == 'node_started'
    progress: "{{ body.data.title }}"
  - when: body.event == 'workflow_finished' and body.data.status in ['failed', 'stopped']
    fail: "{{ (body.data.error or 'the answer was cut short, as the workflow was stopped') | lines | first }}"
  - when: body.event == 'human_input_required'
    fail: the workflow is waiting for a form to be filled in, which has to be done in Dify
  # A chat that Dify stops at its time limit ends like a finished one, but for the time that it took.
  - when: body.event == 'message_end' and (body.metadata.usage.latency or 0) >= with.time_limit
    fail: the answer was cut short at Dify's time limit (with.time_limit)
  # The workflow's own result can come after the end of the message.
  - when: body.event == 'message_end'
    note: { has_ended: true }
  - when: closed and notes.has_ended
    done: true
cancel:
  path: "{{ with.prefix }}/chat-messages/{{ saved.dify_task }}/stop"
  body: { user: "{{ conversation }}" }

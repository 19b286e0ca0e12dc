# yaml-language-server: $schema=../schema.json
# A job API: submit, poll until the job ends, and delete the job if the task is cancelled.
name: Report writer
agent:
  url: http://127.0.0.1:8000
  timeout: 30m
skills:
  report:
    description: Write a report on a topic
    request:
      path: /jobs
      body: { topic: "{{ text }}" }
    reply:
      save: { job: "{{ body.id }}" }
      next: poll
    steps:
      poll:
        request: { method: GET, path: "/jobs/{{ saved.job }}" }
        reply:
          - when: status == 503 or body.state in ['queued', 'running']
            progress: "{{ body.stage }}"
            next: poll
            after: "{{ headers['retry-after'] or '2s' }}"
          - when: body.state == 'done'
            message: "{{ body.result.text }}"
          - fail: "{{ body.reason }}"
    cancel: { method: DELETE, path: "/jobs/{{ saved.job }}" }

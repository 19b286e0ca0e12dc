# Files both ways: an upload that gives text and data, and a form that gives a file.
agent:
  url: http://127.0.0.1:8000
skills:
  transcribe:
    description: Turn speech into text
    accepts: [audio/*]
    request:
      path: /transcribe
      multipart: { audio: "{{ files }}", hint: "{{ text }}" }
    reply:
      message: "{{ body.text }}"
      data: { language: "{{ body.language }}" }
  speak:
    description: Turn text into speech
    request:
      path: /speak
      form: { text: "{{ text }}" }
    reply:
      files: { name: speech.wav, media_type: audio/wav, bytes: "{{ bytes }}" }

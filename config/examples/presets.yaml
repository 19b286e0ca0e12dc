# yaml-language-server: $schema=../schema.json
# Two skills from one preset. Keys beside `preset` override it.
name: Local model
agent:
  url: http://127.0.0.1:8080/v1
skills:
  chat:
    preset: openai
    with: { model: llama3 }
  translate:
    preset: openai
    description: Translate into French
    with: { model: llama3, system: Translate the message into French. }
    request:
      body: { temperature: 0 }

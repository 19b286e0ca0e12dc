# The keys of a Sekuire manifest that the sidecar reads.
project:
  name: Summarizer
  version: 1.0.0
capabilities:
  provides: [summarize]
a2a:
  upstream_url: https://summarizer.example.com/a2a/tasks

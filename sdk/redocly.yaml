extends: [recommended-strict]
telemetry: off
rules:
  info-license: off # the project has not chosen one

step: start
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      copied: copied
      done:
      - Refused
      - true
      lines:
      - |
        PONG
      - |
        OK
      looked:
      - 200
      - "yes"
      - seen:
        - 1
      status:
      - 3
      - out
      - err
      ungranted: NotGranted
actions:
- "api: POST /do {\"n\":1}"
- "line at db-0: write SET"
- "shell at db-0: run copy grüße"
---
step: the service is down
parents:
- parent: Probe default/p
  reason: PluginError
  conditions:
    Drifted: "False"
    Ready: "False"
  failure:
    reason: Unreachable
    terminal: false
  message: it is down
  status:
    seen:
      copied: copied
      done:
      - Refused
      - true
      lines:
      - |
        PONG
      - |
        OK
      looked:
      - 200
      - "yes"
      - seen:
        - 1
      status:
      - 3
      - out
      - err
      ungranted: NotGranted

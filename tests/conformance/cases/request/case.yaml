answers:
- {endpoint: api, request: GET /look, headers: {X-Answered: "yes"}, json: {seen: [1]}}
- {endpoint: api, request: POST /do, containing: '"n"', status: 422, body: "no"}
- {endpoint: line, at: db-0, request: write, containing: PING, body: "PONG\n"}
- {endpoint: line, at: db-0, request: write, containing: SET, body: "OK\n"}
- {endpoint: shell, at: db-0, request: run status, status: 3, body: out, stderr: err}
- {endpoint: shell, at: db-0, request: run copy, containing: grüße, body: copied}
steps:
- name: the service is down
  answers: [{endpoint: api, request: GET /look, fails: Unreachable, body: it is down}]

steps:
- wait: 1h
- {name: a user's value is kept, edit: Secret/generated, patch: {stringData: {the.key: mine}}}

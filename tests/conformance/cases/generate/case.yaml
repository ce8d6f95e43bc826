steps:
- wait: 1h
- {name: a user's value is kept, edit: Secret/generated, patch: {stringData: {the.key: mine}}}
- {name: a key that is removed is made again, edit: Secret/generated, patch: {data: null}}

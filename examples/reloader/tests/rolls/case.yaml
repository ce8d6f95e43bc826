steps:
- {name: a key that it uses, edit: ConfigMap/shop-settings, patch: {data: {LEVEL: debug}}}
- {name: a key that it does not use, edit: Secret/shop-login, patch: {stringData: {unused: b}}}
- {name: a missing source, delete: Secret/shop-login}

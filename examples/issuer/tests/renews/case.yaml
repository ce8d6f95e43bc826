now: 2030-01-01T00:00:00Z
steps:
- {name: nothing is due, wait: 24h}
- {name: it is renewed before it expires, wait: 1500h}
- name: a missing authority leaves the Secret
  edit: Certificate/shop-tls
  patch: {spec: {caSecretName: absent}}
- delete: Certificate/shop-tls

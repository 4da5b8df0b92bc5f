# A comment, which SOPS encrypts too.
auth:
  password: MARKER-password # beside a value
  empty: ""
  unset: null
  "a:b": MARKER-colon
count: 3
big: 9007199254740993
ratio: 0.25
enabled: true
disabled: false
word: "no"
digits: "007"
day: 2024-01-02
pem: |
  MARKER-line-1
  MARKER-line-2
remote:
  # A comment in a list.
  - user: MARKER-user
    ports: [80, 443]
  - MARKER-item
nothing: {}
none: []
base: &base {x: 1, z: 2}
copy: *base
derived:
  <<: *base
  z: 3
open_unencrypted:
  text: visible
  flag: true
  size: 1.5
  count: 2
  day: 2024-01-02

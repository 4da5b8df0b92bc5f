# A comment, which SOPS encrypts too.
auth:
    password: ENC[AES256_GCM,data:vI++UScX02YFIoJPw0KD,iv:tlYV2WdYBAztijhPwqCTmUYrfrOLjyTfaCnameztArU=,tag:hqAg/qFszT5JfKx8dW/QYA==,type:str] # beside a value
    empty: ""
    unset: null
    a:b: MARKER-colon
count: 3
big: 9007199254740993
ratio: 0.25
enabled: true
disabled: false
word: "no"
digits: "007"
day: 2024-01-02T00:00:00Z
pem: |
    MARKER-line-1
    MARKER-line-2
remote:
    # A comment in a list.
    - user: MARKER-user
      ports:
        - 80
        - 443
    - MARKER-item
nothing: {}
none: []
base:
    x: 1
    z: 2
copy:
    x: 1
    z: 2
derived:
    !!merge <<:
        x: 1
        z: 2
    z: 3
open_unencrypted:
    text: visible
    flag: true
    size: 1.5
    count: 2
    day: 2024-01-02T00:00:00Z
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBDbUxQR3V4bWRSaEtnQlFZ
            ZURZY243R0c1SGQxazEvRW9kaHUxS282UVhVCmN1REdqNTJOTjFURG9ITEx2bjh1
            Ykw2alN3OWtSNG41bDNIclNQVjZoVDQKLS0tIGxkRTNESEVLTDRTTmMzVytJNUFE
            QkFXMU5lWkVBaE9FL2JtMVB6TmM0RjQKYKEQpdYdhK3KiCdRTClJyTXoK+e5gw83
            lA3+hnsh+jyuv/NZDOeCqu1sBM6lHlkUcWiDndOjt78rGQA0ZoArbA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1qcsuueeeuh50vef6sra5yasehnq4j5hjzq0u2l6necj8ljlgdcjqnslm8d
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBiN2VnMUlWREZoRDUwd3Mx
            VkxBQnBKN0FBcTRoekFWUXRZS09NQWVOR1dFCnZUcFo0c1VoeVAwZWxRYzFoS2wv
            M20rV285OWtrOCtrWE9SV3F1VG5IbE0KLS0tIDlCWG5pRzJQQjhKUEhaOWxLZitD
            elRheml2YjJJQ3hiT0VacC9UNytwbDAKkcfPsKoolnQA9OOhU1suo+7fyL8AWVKx
            oLW4eIISDBgOZqEcaP0mgTatQoZdiVA+oQsH4ke0q5phHZqHvPtcJQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1jqvv4xlqyxts3vaychdwdf7sver33ezgajrnxs4pxay5x3z8uqhs8f8kfn
    encrypted_regex: ^password$
    lastmodified: "2026-12-25T13:01:09Z"
    mac: ENC[AES256_GCM,data:VOJe1Qb4HoK/EzCzpBv3mGee2psNZn3Od/XUxz/SmdQTqq3EG7fys3Lxi51/dk/UMnsk6g7gb1Qu4+QpmCdTrzP4jgOTxB5WPc1infhhPcnx9BA51Xse6N1c8nr8YH9DDFpSZA7J51gVwd9+yCOgWRiwREqtB7v4G3tBEkmCJ7k=,iv:ymJL6M4lm6byFuA44ROTrM7CCpC6onYRrofS47S1krc=,tag:PBOep8HB+bFmzgnVTXGeiQ==,type:str]
    mac_only_encrypted: true
    version: 3.13.1

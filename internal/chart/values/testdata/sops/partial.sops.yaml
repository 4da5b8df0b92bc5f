# A comment, which SOPS encrypts too.
auth:
    password: ENC[AES256_GCM,data:qyrQUWHudSPoKmCrh/nc,iv:VPofAOE9Dq6DtrYqvLDp2SOfB0NxckvWby0BLXQ1Yc4=,tag:aj7nGFfAFQ0nd5ROIEx2VA==,type:str] # beside a value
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
    - ENC[AES256_GCM,data:T0cWNEIbJH/yypZWk6w2WXDXciuP,iv:oo1wKMebSVZkMS88NC/1/xOPh+zTtP3/qCvEVUV0OMQ=,tag:791jpewviWXviJlXSHZfBQ==,type:comment]
    - user: ENC[AES256_GCM,data:La7NkRyNW8IgSyg=,iv:leRHuh2nzuStDYbwM355x6uGabLYWICnOZbw+zwqDDU=,tag:kNnXuEbMRX+rxqiN+yH6xQ==,type:str]
      ports:
        - ENC[AES256_GCM,data:RX8=,iv:nCK5C0qHxR2vW32bwlQ1z4j64Lc6ZAfzhZvVPgdq1iw=,tag:oTr9baMD7nal2vTyoZM9fA==,type:int]
        - ENC[AES256_GCM,data:W+9k,iv:w76FOKrtfbRs1l7wHF72T320eLwtD3LmJ602++4k8gA=,tag:f3AzaK+3VZhZf/+NaPaAcg==,type:int]
    - ENC[AES256_GCM,data:oNKSn3V/ENJnNiQ=,iv:/JZpUfMJoo6/R4nP1dgzF3o17Is838407Wdl4nfzvek=,tag:y5gDcuzZ+wxqZGtQlpqcOw==,type:str]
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
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAxMUJWcjIwcGZSOXhqNTFx
            VzNxK3o3S3VDSktvMzRBZUlub21uWEhCbjNnCnJ6K0JTR1ltaG5MenRyb3R6ZVBJ
            VUlWZkx4RENMODFoQkJOcmdDbk0zZVUKLS0tIG9INDl2eGhlSHNsT1g0THNaemE4
            NWFOOWRZZVVEK29pTUVYejBOTjFwQlEKpV9kXtkbz0POsNk5aRWBswaVwR/pAXiO
            00cGBDHFCh87ZlVKVins6iMc0+YsbYzf8SkITA4ncYGPhJe+YZh7sQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1jqvv4xlqyxts3vaychdwdf7sver33ezgajrnxs4pxay5x3z8uqhs8f8kfn
    encrypted_regex: ^(password|remote)$
    lastmodified: "2026-12-25T13:01:09Z"
    mac: ENC[AES256_GCM,data:TfE3m3oCi4Kiv82YaT2Du4Z/cT6DWkgEDQHeS68YlIy9U5FZc/WEoWAgJs+oGj0fPZR/qvd/NL2Pa65yZrbCisU+Z7uGcWQWWUY+t9OfwUIyUVxvkrPcqWIDSQ5lM3GZV5NudIrVv6YC56tyg1DuJ77sejXv7FxqucRPWJtSqgc=,iv:ExONQCAESJEn/bKoA/X3SiSmtN4tIKyv3xAkY0uNn04=,tag:1Up585N6EKuXHGb7IrNSxw==,type:str]
    version: 3.13.1

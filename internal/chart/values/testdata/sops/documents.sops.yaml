a: ENC[AES256_GCM,data:Radcj4eXMuhyPw==,iv:5FpDGQzcmgw0ifuQEmORu3ieX2yRcNYhfnhpVU7vPQM=,tag:TeWrbLO+M66qUcILzHsFew==,type:str]
m:
    x: ENC[AES256_GCM,data:2w==,iv:9LgJI5TawGjY+FCvUFu8Wwc61Mc2PbpY7VPrrLbGnP8=,tag:evUs4fSop3TkxB4F0SBMyg==,type:int]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBHTU9vNlRaVm9XT3dqNUlS
            ajh5b2ptSGJsaXdtMUtBaUE3RjZhU0RMdjFjCjNxRVh4MW14R3h2Q3pISkhOZ0JY
            ZWFnQjhyL1p2VFpKQXp0ZDBXdnJSRUUKLS0tIEt1MEVwSHZ2QUVVSXJxTGJ6ckp2
            cGZJMHRJNDd0U0FxaHFWSzBhdVZaZEUKBEzb4swOb8eCsh0u5NF9beZuO2+S8x7x
            671s9GIrvM19OMKQKrvtAK64HkeglgYi20X6wnfC6md/uypveeY3Bw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1jqvv4xlqyxts3vaychdwdf7sver33ezgajrnxs4pxay5x3z8uqhs8f8kfn
    lastmodified: "2026-12-25T13:01:09Z"
    mac: ENC[AES256_GCM,data:Ae2YiCEOHEH4SnzRPgE27zZYNcuxpucjP+ByvHTPf8G8j9i7VITLPDTEy9jXI+DbW+rfhcI21x96qD9g/Lf7fkYfhIIiP8Cw+ZuKEYVxNX7SQu/HN4q5NwLT5C6D3ONRgoIxshNFxLipqIchHiYryW+1gkuuUe9S2ZZMVNQoT44=,iv:ROb7pdCYFfV3yyfaNp3ilzbejxXJVuEbn025EWkfhDs=,tag:f/JdmMBJtfuSzk1T8X0Wzg==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
---
b: ENC[AES256_GCM,data:A0Mqyg6oonPIng==,iv:CN368dEBhmVluhxRbRQQWOLon8f7KwEidbOSPG+oAMo=,tag:0D/NIloguH6G7SsJkOlDOw==,type:str]
m:
    z: ENC[AES256_GCM,data:2A==,iv:YyeRdIZWIrxNoiU7XUem9XKEelIGRu0beqyBZQ0G7LQ=,tag:TGzMerY/8jX8WfNSAeWP+w==,type:int]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBHTU9vNlRaVm9XT3dqNUlS
            ajh5b2ptSGJsaXdtMUtBaUE3RjZhU0RMdjFjCjNxRVh4MW14R3h2Q3pISkhOZ0JY
            ZWFnQjhyL1p2VFpKQXp0ZDBXdnJSRUUKLS0tIEt1MEVwSHZ2QUVVSXJxTGJ6ckp2
            cGZJMHRJNDd0U0FxaHFWSzBhdVZaZEUKBEzb4swOb8eCsh0u5NF9beZuO2+S8x7x
            671s9GIrvM19OMKQKrvtAK64HkeglgYi20X6wnfC6md/uypveeY3Bw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1jqvv4xlqyxts3vaychdwdf7sver33ezgajrnxs4pxay5x3z8uqhs8f8kfn
    lastmodified: "2026-12-25T13:01:09Z"
    mac: ENC[AES256_GCM,data:Ae2YiCEOHEH4SnzRPgE27zZYNcuxpucjP+ByvHTPf8G8j9i7VITLPDTEy9jXI+DbW+rfhcI21x96qD9g/Lf7fkYfhIIiP8Cw+ZuKEYVxNX7SQu/HN4q5NwLT5C6D3ONRgoIxshNFxLipqIchHiYryW+1gkuuUe9S2ZZMVNQoT44=,iv:ROb7pdCYFfV3yyfaNp3ilzbejxXJVuEbn025EWkfhDs=,tag:f/JdmMBJtfuSzk1T8X0Wzg==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1

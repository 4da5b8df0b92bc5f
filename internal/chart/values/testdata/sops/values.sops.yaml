#ENC[AES256_GCM,data:E37iCWwL4DN1R3M+nMe0vDZpx0vsaU/jD2Cb9HAYE7b16IuP,iv:5+UwfSJ1Zy1Dmx+Mt0t7J6YZgPyyT3P+4bfbbWJgfKs=,tag:1W5RZZ9++uGA7leUTVIOvQ==,type:comment]
auth:
    password: ENC[AES256_GCM,data:mDiuPs1ANevOwD48Anco,iv:UaqKmirZ389OjPvmUhClHWd9bW8bXishoshRy8R9hQY=,tag:Xr9EsS3ZnE3Nw5oj5mwXww==,type:str] #ENC[AES256_GCM,data:0UeeTHqsh2HIEca4oGD6,iv:GfssmhSXT4cAGuZhabOcSMwvcf8tuJtKFYG7WiP4xpY=,tag:ztXtRTH88OJSzT/pITXXmA==,type:comment]
    empty: ""
    unset: null
    a:b: ENC[AES256_GCM,data:ajj/z7AyojwHvObn,iv:C+EsKNfUSiKSmZpfsZLTF6CIg07VdA91WhAooZDoNTw=,tag:mAQCsK/Cj2mINaCCMusmjQ==,type:str]
count: ENC[AES256_GCM,data:SQ==,iv:W921gM7QW+ouoFr2YSk118ZzZyvPkne1y6YLmY9nmZA=,tag:ti/3QL+uktV7lGcZYRDavA==,type:int]
big: ENC[AES256_GCM,data:L+7vPL1HTUe5uH+i6SuNEw==,iv:HCnEMgvh2RN09JqqU2vs0wMa+ugcgL05yr+rwfAYiVA=,tag:3BXEcu0Rh+V6Wi9NQW1FjQ==,type:int]
ratio: ENC[AES256_GCM,data:5gTU5g==,iv:Pz7B5tYg/whFLjEhQ3y881SJr4+CqH58oVJosIIHJRM=,tag:gUJ6d2OfDczknawjZInOpg==,type:float]
enabled: ENC[AES256_GCM,data:r4b7tw==,iv:cWNTheSTE8VM1I3kMAJ/kIGZtzZK9Z5i610/HdgTQrY=,tag:864k4zCkXy15px2gDVNASQ==,type:bool]
disabled: ENC[AES256_GCM,data:Nrd5NR8=,iv:xQxwzTGfvg2AdBV7QzAcVXuaCOEpDbXyIClh98EFHP8=,tag:w4B1zNhGlCd0H9r0GLBT4g==,type:bool]
word: ENC[AES256_GCM,data:o4E=,iv:ECwCQQ+1KSrT0AyRjTcjcxmJ284w67DuVG6Wp4yba8Q=,tag:g29oAP62ZMM++FtQ4dLfFg==,type:str]
digits: ENC[AES256_GCM,data:rERj,iv:WltjV2SvJoiX1mwsnffDlU8WBUHOSiOLT6KH/fyJuhw=,tag:dKeN+Rp7HxEcnJg0DYwCsQ==,type:str]
day: ENC[AES256_GCM,data:xCGyb9cNaz7QVwbV5Gm2l7QQ4Kg=,iv:wvxwk50sDMCiNPyP920z29QV4a4HTQD570tu+4sEtw8=,tag:se5tKpX4r7pT6gQoS76oxA==,type:time]
pem: ENC[AES256_GCM,data:WBYz4xEu4wjo8goSUn7pnQg31EcaumRrPWs94A==,iv:6fYc3t2XtjHgarPNbfyuX0DNb3pGvn0kh4VIySE/Xdo=,tag:d8STOR3YNv/JUKUSEZE6dQ==,type:str]
remote:
    - ENC[AES256_GCM,data:W2tjuY+PIqt9nnxjB/ON4/+fsxWZ,iv:Bp6sffgw71jypg4NtXlRVhpKtLtFWX3LGXFIT8jRHhQ=,tag:7cndWEE/mD7Rk8KIMJXs2Q==,type:comment]
    - user: ENC[AES256_GCM,data:xvg9UaPeF2O8Dt8=,iv:AOFdr2IhmR+6OlquPUg7Fx9FbeXRfBsRTyjvXvJrPUs=,tag:9UkBUvDOmXU63HVoHTRMcw==,type:str]
      ports:
        - ENC[AES256_GCM,data:PUw=,iv:qxUgEJWQ/6qHYf6se0CRZ/x+7nzmkKn0tA/T8CIV3go=,tag:aNEx1E1ng84odfRlEeqjzQ==,type:int]
        - ENC[AES256_GCM,data:tDpP,iv:mKa728HNaNTU2uq9sVcPgVKIDAChu21cGLrtSPqQtm8=,tag:vnrSIMAtwiwXNgtz2f4+5w==,type:int]
    - ENC[AES256_GCM,data:vtmZ8ZaAhW7GEVM=,iv:66yE6wCveUTQXR9nicBNUB1vD0mFxW0Z0W3MIs5/I18=,tag:3QxsgnTAHOdkCb6d/GPW9g==,type:str]
nothing: {}
none: []
base:
    x: ENC[AES256_GCM,data:bQ==,iv:m3xTMgc9y0ync/NWqP5uwzi7J/MhEwtsVDRa/6q0WL8=,tag:i1kIs4PFc4do7gjiOpN58w==,type:int]
    z: ENC[AES256_GCM,data:YA==,iv:ZzdNn2fxlCol92frp0CTzONM3GCBZ9LryCANxLoQp7Q=,tag:idlsphu88WJeezIatb/oxA==,type:int]
copy:
    x: ENC[AES256_GCM,data:dA==,iv:4LrywLQW6YfOy/cwgHQWhEdOahVgEXBD14Z5hOJJ9Dk=,tag:Y+tX8y7VHT6FuWYviZY2Ng==,type:int]
    z: ENC[AES256_GCM,data:Qw==,iv:ghHPthLmaR9BppqmmA6XQrrgS++AOErMPaeRWNOwl2Y=,tag:wQTIQ8HNuRhMzLT+GjmeNQ==,type:int]
derived:
    !!merge <<:
        x: ENC[AES256_GCM,data:Cg==,iv:et8I64xFGj9XGdebV78HQDpura5q0mX8hTA7e5M6uzY=,tag:oBSeBLrFf4PdwZhey2H6bQ==,type:int]
        z: ENC[AES256_GCM,data:MQ==,iv:kAPMkcASmlLuRKOpMn3pdxz7+YV80IaMJGQ9bRzV530=,tag:i4uXmS5TveAMHxQbgCSnuA==,type:int]
    z: ENC[AES256_GCM,data:mA==,iv:4zzvHqmgU2Bny+B4CfkNCx6pwZDwxn8lu7hfEFBqw48=,tag:kXjAfSjUEMmUFMsx8V+Plw==,type:int]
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
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAySFk0Q3J1Tk84OWt0ZEZq
            OTRwMk1vVy9Ua29tbjROVC81NmtSb2cwM0VrClgxRVBqY2I0dmUvQXZoUzh0cWFs
            d1Q5OU54eFE2OWNYdFZJak5WTUU2dm8KLS0tIGtzNzFsUEFHVXVRWS9oSGhoUnFk
            Qld2dmM2Zy92bDJEdUVDQlMyWGxxdFEKLmmH5MP0XmTUKE23ApeZpX9T45nneV0a
            nzQ5UpwKkGXXPHyrjQFgRBB5+om7f/Q9R9JIxOLRXKz6h2GfFyymuw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1jqvv4xlqyxts3vaychdwdf7sver33ezgajrnxs4pxay5x3z8uqhs8f8kfn
    lastmodified: "2026-12-25T13:01:09Z"
    mac: ENC[AES256_GCM,data:Ixb9ij2yZuIXpp+zOe+8IvncHo+mn3P4V75ALnNxijdlRQAUgaWm+VWuypqeDvjZT/PF834fQhGkhXV0F7xAd4/Rlr4aaXF2pfT3UxfB5rVSP/9W5YS2SuFkkRPP53c0HVs8Rjzd6BMcRfqlvoVDuUOvpGXFZRQIEA1c1c9ub2M=,iv:gmhgwM5oDV83+r6R9fSQfVZ6sFCP3M6xrtoM7cpGQLo=,tag:9+qIn7oBB/h5no77K/KiQA==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1

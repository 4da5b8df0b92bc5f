provider: ""

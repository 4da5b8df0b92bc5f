clusterName: ""
masterKey: "" # base64
tags:
  cloud: false

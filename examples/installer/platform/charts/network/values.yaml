mode: "" # set by the provider's profile
mtu: 1500
hostPorts: false

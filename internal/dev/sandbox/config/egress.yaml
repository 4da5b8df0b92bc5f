apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  # Services and nodes. Nothing listens on this socket, so every such call fails at once.
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport: {uds: {udsName: no-backend-in-the-sandbox.sock}}
  # Webhooks given by URL. The sandbox tunnels those on loopback and refuses the rest.
  - name: controlplane
    connection:
      proxyProtocol: HTTPConnect
      transport: {uds: {udsName: egress.sock}}

apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: ["system:sandbox", "system:apiserver", "system:kube-aggregator", "system:anonymous"]
  # A watch is logged once, when it starts.
  - level: Metadata
    verbs: [watch]
    omitStages: [ResponseComplete]
  # A delete says in its body, which holds only options, whether it is a dry run.
  - level: Request
    verbs: [delete, deletecollection]
  - level: Metadata

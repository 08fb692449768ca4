# For a run with consulMaintenance. Anything else needs only consul-read.hcl.
#   consul acl policy create -name nomad-maintenance-apply -rules @consul-apply.hcl

# To set and end maintenance mode.
node_prefix "" {
  policy = "write"
}

# To check that an agent is the node's own.
agent_prefix "" {
  policy = "read"
}

# To read the checks of moved work.
service_prefix "" {
  policy = "read"
}

# Optional: whether a server that shares a client's machine is a healthy voter.
operator = "read"

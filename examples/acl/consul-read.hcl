# For plan, consul-sync, and a run without consulMaintenance.
#   consul acl policy create -name nomad-maintenance-read -rules @consul-read.hcl
# Consul hides what a token may not read, so narrower prefixes would hide maintenance and failing checks.

node_prefix "" {
  policy = "read"
}

service_prefix "" {
  policy = "read"
}

# Optional: whether a server that shares a client's machine is a healthy voter.
operator = "read"

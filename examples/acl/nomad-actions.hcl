# Add this to a token that must run the actions of jobs' owners, maintenance-may-stop and maintenance-before-stop.
#   nomad acl policy apply nomad-maintenance-actions nomad-actions.hcl
# Nomad cannot limit it to actions, so it allows any command in these tasks. alloc-node-exec is needed only under raw_exec.

namespace "*" {
  capabilities = ["alloc-exec", "alloc-node-exec"]
}

# A named rule in any of the token's policies replaces the one above, so it repeats it.
namespace "default" {
  capabilities = ["alloc-exec", "alloc-node-exec"]
}

# For `drain --self` and `drain --disable --self` on a client.
#   nomad acl policy apply nomad-maintenance-drain-self nomad-drain-self.hcl
# Nomad cannot limit a token to one node, and submit-job runs code on any: see docs/security.md.

# To ask the agent which node it is.
agent {
  policy = "read"
}

node {
  policy = "write"
}

namespace "*" {
  capabilities = ["read-job", "submit-job", "alloc-lifecycle"]
}

# A named rule replaces the one above, so it repeats it.
namespace "default" {
  capabilities = ["read-job", "submit-job", "alloc-lifecycle"]

  variables {
    # The journal.
    path "nomad-maintenance/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# For `drain --self` and `drain --disable --self` on a client.
#   nomad acl policy apply nomad-maintenance-drain-self nomad-drain-self.hcl
# It cannot run jobs, so room is only estimated; to surge, add submit-job. Nomad cannot limit a token to one node.

# To ask the agent which node it is.
agent {
  policy = "read"
}

node {
  policy = "write"
}

namespace "*" {
  capabilities = ["read-job", "alloc-lifecycle", "list-jobs"]
}

# A named rule replaces the one above, so it repeats it.
namespace "default" {
  capabilities = ["read-job", "alloc-lifecycle", "list-jobs"]

  variables {
    # The journal and the leases.
    path "nomad-maintenance/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

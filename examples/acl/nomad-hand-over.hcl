# For a deploy of runs with runBy: 'controller'. Give it beside nomad-plan.hcl or nomad-apply.hcl.
# Whoever has it can run code on every node, through the controller.
#   nomad acl policy apply nomad-maintenance-hand-over nomad-hand-over.hcl

namespace "default" {
  variables {
    path "nomad-maintenance-controller/runs/*" {
      capabilities = ["read", "write", "destroy"]
    }

    path "nomad-maintenance-controller/notes/*" {
      capabilities = ["read", "destroy"]
    }

    path "nomad-maintenance-controller/leader" {
      capabilities = ["read"]
    }

    # The journal records who handed a run over.
    path "nomad-maintenance/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

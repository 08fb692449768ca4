# For `serve`. Give it beside nomad-apply.hcl.
#   nomad acl policy apply nomad-maintenance-controller nomad-controller.hcl

namespace "default" {
  variables {
    # The runs that were handed over. The controller cannot change them.
    path "nomad-maintenance-controller/*" {
      capabilities = ["list", "read"]
    }

    path "nomad-maintenance-controller/leader" {
      capabilities = ["list", "read", "write", "destroy"]
    }

    path "nomad-maintenance-controller/notes/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

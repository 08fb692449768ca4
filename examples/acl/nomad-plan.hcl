# For plan and status, and for `cdktf diff`. It can change nothing.
#   nomad acl policy apply nomad-maintenance-plan nomad-plan.hcl

node {
  policy = "read"
}

# parse-job is needed only for a jobspec in HCL. From Nomad 1.11.2, add plan-job to both rules for dry runs.
# list-jobs is needed only for a maintenance_set. Add read-fs to have a plan look at migrating disks.
namespace "*" {
  capabilities = ["read-job", "parse-job", "list-jobs"]
}

# A named rule replaces the one above, so it repeats it.
namespace "default" {
  capabilities = ["read-job", "parse-job", "list-jobs"]

  variables {
    # The journal and the leases.
    path "nomad-maintenance/*" {
      capabilities = ["list", "read"]
    }

    # Optional: what the controller says of itself and of its runs, for `status`.
    path "nomad-maintenance-controller/leader" {
      capabilities = ["read"]
    }

    path "nomad-maintenance-controller/notes/*" {
      capabilities = ["read"]
    }
  }
}

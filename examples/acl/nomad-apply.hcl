# For every command that changes something, and for `cdktf deploy`.
#   nomad acl policy apply nomad-maintenance-apply nomad-apply.hcl

node {
  policy = "write"
}

# Optional: whether a server that shares a client's machine is a healthy voter.
operator {
  policy = "read"
}

# Every namespace, since Nomad leaves work that a token may not read out of its lists.
# list-jobs is needed only to find the members of a maintenance_set. read-fs is needed only to see that a migrating disk
# has arrived; it lets the token read allocations' files, so leave it out if no job has such a disk.
namespace "*" {
  capabilities = ["read-job", "submit-job", "alloc-lifecycle", "read-logs", "list-jobs", "read-fs"]

  variables {
    # The gates that hold a maintenance job back, in that job's namespace.
    path "nomad/jobs/nomad-maintenance-*" {
      capabilities = ["write", "destroy"]
    }
  }
}

# A named rule replaces the one above, so it repeats it.
namespace "default" {
  capabilities = ["read-job", "submit-job", "alloc-lifecycle", "read-logs", "list-jobs", "read-fs"]

  variables {
    path "nomad/jobs/nomad-maintenance-*" {
      capabilities = ["write", "destroy"]
    }

    # The journal and the leases.
    path "nomad-maintenance/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }

    # Optional: what the controller says of itself and of its runs, for `status` and `forget`.
    path "nomad-maintenance-controller/leader" {
      capabilities = ["read"]
    }

    path "nomad-maintenance-controller/notes/*" {
      capabilities = ["read"]
    }
  }
}

# Optional: to pin a job that has a host volume, while its copy waits for its node.
host_volume "*" {
  policy = "write"
}

# A quorum: three members of etcd, each on a node's host volume "etcd". See docs/job-owners.md.
# It has no TLS and no login, so add those before you keep anything in it.
#   nomad job run etcd.nomad.hcl

variable "bin" {
  description = "The folder on the nodes that has etcd and etcdctl."
  default     = "/usr/local/bin"
}

variable "data_dir" {
  description = "The path of the host volume. raw_exec mounts nothing; with another driver, add a volume_mount."
  default     = "/srv/etcd"
}

variable "address" {
  description = "Where a member listens."
  default     = "$${attr.unique.network.ip-address}"
}

variable "client_port" {
  default = 2379
}

variable "peer_port" {
  default = 2380
}

variable "min_healthy_time" {
  default = "30s"
}

job "etcd" {
  group "member" {
    count = 3

    meta {
      maintenance_stay = "true"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = var.min_healthy_time
    }

    update {
      max_parallel     = 1
      min_healthy_time = var.min_healthy_time
    }

    volume "data" {
      type   = "host"
      source = "etcd"
    }

    constraint {
      distinct_hosts = true
    }

    # A member that keeps failing is tried again on its node. Rescheduled, it would find no data.
    restart {
      mode     = "delay"
      attempts = 10
      interval = "1m"
      delay    = "5s"
    }

    network {
      port "client" {
        static = var.client_port
      }
      port "peer" {
        static = var.peer_port
      }
    }

    service {
      name     = "etcd"
      provider = "nomad"
      address  = var.address
      port     = "client"
      tags     = ["${node.unique.name}"]

      check {
        type     = "http"
        path     = "/health"
        interval = "2s"
        timeout  = "2s"
      }
    }

    task "etcd" {
      driver = "raw_exec"

      action "maintenance-may-stop" {
        command = "/bin/sh"
        args    = ["-c", "etcdctl --endpoints $MEMBER endpoint health --cluster"]
      }

      action "maintenance-before-stop" {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          status=$(etcdctl --endpoints $MEMBER endpoint status)
          leads=$(echo "$status" | awk -F ', ' '{ print $5 }')
          [ "$leads" = true ] || exit 0
          follower=$(etcdctl --endpoints $MEMBER endpoint status --cluster |
            awk -F ', ' '$5 == "false" { print $2; exit }')
          etcdctl --endpoints $MEMBER move-leader "$follower"
        EOT
        ]
      }

      config {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          # Only the first start needs the other members. After that, etcd has them in its data.
          if [ ! -d "$ETCD_DATA_DIR/member" ]; then
            until [ "$(wc -w <local/peers)" -eq 3 ]; do sleep 1; done
            export ETCD_INITIAL_CLUSTER="$(xargs <local/peers | tr ' ' ,)"
          fi
          exec etcd
        EOT
        ]
      }

      template {
        destination = "local/peers"
        change_mode = "noop"
        data        = <<-EOT
          {{ range nomadService "etcd" }}
          {{ index .Tags 0 }}=http://{{ .Address }}:${var.peer_port}
          {{ end }}
        EOT
      }

      env {
        PATH                             = "${var.bin}:/usr/bin:/bin"
        MEMBER                           = "http://${var.address}:${var.client_port}"
        ETCD_NAME                        = "${node.unique.name}"
        ETCD_DATA_DIR                    = var.data_dir
        ETCD_LISTEN_CLIENT_URLS          = "http://${var.address}:${var.client_port}"
        ETCD_ADVERTISE_CLIENT_URLS       = "http://${var.address}:${var.client_port}"
        ETCD_LISTEN_PEER_URLS            = "http://${var.address}:${var.peer_port}"
        ETCD_INITIAL_ADVERTISE_PEER_URLS = "http://${var.address}:${var.peer_port}"
        ETCD_LOGGER                      = "zap"
      }

      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}

# A single database: Redis, on a node's host volume "database". See docs/job-owners.md.
# Redis accepts clients from other machines only once you have given it a password.
#   nomad job run database.nomad.hcl

variable "bin" {
  description = "The folder on the nodes that has redis-server and redis-cli."
  default     = "/usr/bin"
}

variable "data_dir" {
  description = "The path of the host volume. raw_exec mounts nothing; with another driver, add a volume_mount."
  default     = "/srv/database"
}

variable "port" {
  default = 6379
}

variable "min_healthy_time" {
  default = "10s"
}

variable "window" {
  default = "sat,sun 22:00-04:00 Europe/Berlin"
}

job "database" {
  group "redis" {
    meta {
      maintenance_stay   = "true"
      maintenance_window = var.window
    }

    volume "data" {
      type   = "host"
      source = "database"
    }

    migrate {
      min_healthy_time = var.min_healthy_time
    }

    update {
      min_healthy_time = var.min_healthy_time
    }

    # If it keeps failing it is tried again on its node. Rescheduled, it would find no data.
    restart {
      mode     = "delay"
      attempts = 10
      interval = "1m"
      delay    = "5s"
    }

    network {
      port "db" {
        static = var.port
      }
    }

    service {
      name     = "database"
      provider = "nomad"
      port     = "db"

      check {
        type     = "tcp"
        interval = "2s"
        timeout  = "2s"
      }
    }

    task "redis" {
      driver = "raw_exec"

      action "maintenance-may-stop" {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          info=$(redis-cli -h $NOMAD_IP_db -p $NOMAD_PORT_db info persistence)
          if echo "$info" | grep -q rdb_bgsave_in_progress:1; then
            echo "a backup is being written"
            exit 1
          fi
        EOT
        ]
      }

      config {
        command = "${var.bin}/redis-server"
        args = [
          "--bind", "${NOMAD_IP_db}",
          "--port", "${NOMAD_PORT_db}",
          "--dir", var.data_dir,
          "--appendonly", "yes",
        ]
      }

      env {
        PATH = "${var.bin}:/usr/bin:/bin"
      }

      kill_timeout = "30s"
    }
  }
}

# A queue worker: it takes items from the Redis list "queue", and each may take long. See docs/job-owners.md.
#   nomad job run -var redis=redis://HOST:6379 -var handler=/usr/local/bin/encode worker.nomad.hcl

variable "redis" {
  description = "The URL of the Redis that has the queue."
  type        = string
}

variable "handler" {
  description = "The program that works on one item, which is its argument."
  type        = string
}

variable "bin" {
  description = "The folder on the nodes that has redis-cli."
  default     = "/usr/bin"
}

variable "min_healthy_time" {
  default = "10s"
}

job "worker" {
  group "worker" {
    meta {
      maintenance_surge = "true"
    }

    migrate {
      min_healthy_time = var.min_healthy_time
    }

    update {
      min_healthy_time = var.min_healthy_time
    }

    task "work" {
      driver = "raw_exec"

      action "maintenance-before-stop" {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          cd "$NOMAD_TASK_DIR"
          while touch pause; [ -e busy ]; do sleep 1; done
        EOT
        ]
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOT
          cd "$NOMAD_TASK_DIR"
          while true; do
            # It says "busy" before it looks for "pause", so the action cannot miss an item that is being taken.
            touch busy
            item=
            # A pause lapses after two minutes, in case the stop never comes.
            [ -n "$(find . -name pause -mmin -2)" ] || item=$(redis-cli -e -u "$REDIS" lpop queue) || item=
            [ -z "$item" ] || "$HANDLER" "$item"
            rm busy
            [ -n "$item" ] || sleep 0.7
          done
        EOT
        ]
      }

      env {
        PATH    = "${var.bin}:/usr/bin:/bin"
        REDIS   = var.redis
        HANDLER = var.handler
      }
    }
  }
}

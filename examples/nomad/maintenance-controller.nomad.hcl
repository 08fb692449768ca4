# The controller as a Nomad job. It may run on the nodes that it maintains.
# Copy the binary of `npm run build:binary` to /usr/local/bin on the nodes. They need no Node. Then:
#   nomad var put nomad/jobs/maintenance-controller NOMAD_ADDR=https://nomad.example.com:4646 NOMAD_TOKEN=...
#   nomad job run maintenance-controller.nomad.hcl

variable "command" {
  description = "The binary, which must be installed on the nodes, and any flags for serve."
  type        = list(string)
  default     = ["/usr/local/bin/nomad-maintenance", "serve"]
}

variable "driver" {
  type    = string
  default = "exec"
}

# Its name must not start with "nomad-maintenance-", which marks the jobs of a run.
job "maintenance-controller" {
  group "controller" {
    # One leads, and the other takes over when the leader's node is drained.
    count = 2

    # The page has no login, and shows the output of scripts. Set host_network to a private network if you have several.
    network {
      port "http" {}
    }

    service {
      name     = "maintenance-controller"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/healthz"
        interval = "5s"
        timeout  = "3s"
      }
    }

    update {
      min_healthy_time = "3s"
    }

    # It exits if Nomad does not answer at its start.
    restart {
      attempts = 10
      interval = "5m"
      delay    = "5s"
      mode     = "delay"
    }

    task "serve" {
      driver = var.driver

      config {
        command = var.command[0]
        args    = concat(slice(var.command, 1, length(var.command)), ["--listen", "${NOMAD_ADDR_http}"])
      }

      # Each item of the variable becomes an environment variable: the address, the token, and any webhook's URL.
      template {
        destination = "secrets/env"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/maintenance-controller" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      # When it is stopped, it restores surged jobs and gives up the lead.
      kill_timeout = "30s"

      # Enough for about 1,000 nodes.
      resources {
        cpu    = 200
        memory = 512
      }
    }
  }
}

# `npm run reference` writes the descriptions.

variable "job" {
  description = <<-EOT
    What runs on each node.
    It has exactly one of `script`, `script_file`, `jobspec` and `jobspec_file`.

      script                  The text of a script.
      script_file             A file with the script.
      jobspec                 A batch or sysbatch job: HCL, or JSON with or without `Job` around it, as text or an object. It runs as a sysbatch job, with one copy of each group.
      jobspec_file            A file with the jobspec.
      variables               Values for an HCL jobspec's variables. Default: `{}`.
      meta                    The job's meta, and a parameterized jobspec's parameters. Default: `{}`.
      env                     Environment variables for every task. Nomad expands names such as `$${node.datacenter}`. Default: `{}`.
      driver                  The scripts' task driver. It must run the host's shell, so not `docker`, `podman`, `java` or `qemu`. Default: "raw_exec".
      namespace               Where the job is registered. Default: the jobspec's, or "default".
      resources               What the script may use. A jobspec states its own. Default: 100 MHz, 1024 MB.
      resources.cpu           In MHz.
      resources.memory        In MB. If Nomad runs as root, `raw_exec` kills a task that uses more, with code 137.
      timeout                 How long each script or the jobspec may take. Then the node fails, but its task is not killed. Default: "30m".
      verify                  A script that must pass, after any reboot, before the node returns.
      verify_resources        What `verify` may use. Default: 50 MHz, 512 MB.
      undo                    A script that takes the job back. Writing or changing it starts no run.
      reboot                  Reboots the node after the job. Give `true`, or an object. Default: `false`.
      reboot.command          What reboots the node. Default: "systemctl reboot".
      reboot.when             A script that exits with 0 for a reboot and 1 for none. Anything else fails the node. Default: always.
      reboot.boot_id_command  Prints a value that changes with each boot. Default: "cat /proc/sys/kernel/random/boot_id".
      reboot.timeout          How long the node may take to come back. Default: "15m".
      reboot.resources        What `command` and `when` may use. Default: 20 MHz, 128 MB (512 with `when`).
      unless                  A script whose exit code 0 says that the node needs nothing, so it is never drained.
      prepare                 A script that runs while the node still serves, such as a download.
      ahead_at_once           How many nodes run `unless` or `prepare` at once. Default: `10`.
      run_on                  "executor" runs every script on the deploying machine, once for each node. Default: "node".
      replaced_by             Criteria for the new nodes, if the script destroys the machine. It needs `run_on = "executor"`.
  EOT
  type        = any
  nullable    = false
}

variable "revision" {
  description = <<-EOT
    Any label. A new one runs the job on every node again.
  EOT
  type        = string
  default     = null
}

variable "state" {
  description = <<-EOT
    With "undone", the job's `undo` runs once on each node on which this revision's job began.
  EOT
  type        = string
  default     = "applied"
  nullable    = false

  validation {
    condition     = contains(["applied", "undone"], lower(var.state))
    error_message = "state must be \"applied\" or \"undone\"."
  }
}

variable "rerun_on" {
  description = <<-EOT
    With "revision", editing the job repeats no finished node.
  EOT
  type        = string
  default     = "change"
  nullable    = false

  validation {
    condition     = contains(["change", "revision"], lower(var.rerun_on))
    error_message = "rerun_on must be \"change\" or \"revision\"."
  }
}

variable "retry_failed" {
  description = <<-EOT
    Each deploy tries failed, unknown and aborted work again, without `retry`.
  EOT
  type        = bool
  default     = false
  nullable    = false
}

variable "keep_ineligible" {
  description = <<-EOT
    Finished nodes stay out of service until `release`.
  EOT
  type        = bool
  default     = false
  nullable    = false
}

variable "drain" {
  description = <<-EOT
    With `false`, the job runs beside each node's work.
  EOT
  type        = bool
  default     = true
  nullable    = false
}

variable "schedule" {
  description = <<-EOT
    When the controller runs the job again, each time as a new revision. It needs `run_by = "controller"`.

      cron       Five fields, such as `0 2 * * sat`. `sat#1` is a month's first Saturday. Required.
      time_zone  An IANA time zone. Default: that of the windows, or else UTC.
  EOT
  type        = map(string)
  default     = null
}

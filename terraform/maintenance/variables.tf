variable "job" {
  description = <<-EOT
    What runs on each node. Give exactly one of the first four. docs/constructs.md explains each attribute.

      script            string            runs by its shebang, or else under `sh -e`
      script_file       string
      jobspec           string or object  a batch or sysbatch job, in HCL or JSON
      jobspec_file      string
      variables         map               values for the variables of an HCL jobspec
      meta              map(string)       job meta, and the parameters of a parameterized jobspec
      env               map(string)       for every task
      driver            string            "raw_exec" by default
      namespace         string
      resources         object            { cpu, memory }, in MHz and MB
      timeout           string            "30m" by default
      verify            string            a script that must pass before the node returns
      verify_resources  object            { cpu, memory }
      undo              string            a script that takes the job back, for state = "undone"
      reboot            object            { command, when, boot_id_command, timeout, resources }; {} always reboots
      unless            string            a script whose exit code 0 says that the node needs nothing
      prepare           string            a script that runs while the node still serves
      ahead_at_once     number            how many nodes run unless or prepare at once; 10 by default
      run_on            string            "node" (default), or "executor" for the machine that runs Terraform
      replaced_by       object            criteria for the new node, if the script destroys the machine
  EOT
  type        = any
  nullable    = false
}

variable "revision" {
  description = "Any label, such as \"2026-12\". A new one runs the job on every node again."
  type        = string
  default     = null
}

variable "state" {
  description = "With \"undone\", job.undo runs once on each node on which this revision's job began."
  type        = string
  default     = "applied"
  nullable    = false

  validation {
    condition     = contains(["applied", "undone"], var.state)
    error_message = "state must be \"applied\" or \"undone\"."
  }
}

variable "rerun_on" {
  description = "With \"change\", editing the job runs it on every node again. With \"revision\", only a new revision does."
  type        = string
  default     = "change"
  nullable    = false

  validation {
    condition     = contains(["change", "revision"], var.rerun_on)
    error_message = "rerun_on must be \"change\" or \"revision\"."
  }
}

variable "retry_failed" {
  description = "Whether an apply tries failed, unknown and aborted work again without `nomad-maintenance retry`."
  type        = bool
  default     = false
  nullable    = false
}

variable "keep_ineligible" {
  description = "Whether finished nodes stay out of service until `nomad-maintenance release`."
  type        = bool
  default     = false
  nullable    = false
}

variable "drain" {
  description = "With false, the job runs beside each node's work, and nothing is cordoned or moved."
  type        = bool
  default     = true
  nullable    = false
}

variable "schedule" {
  description = "When the controller runs the job again: cron, such as \"0 2 * * sat\", and time_zone. It needs run_by = \"controller\"."
  type        = map(string)
  default     = null
}

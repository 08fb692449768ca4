# `npm run reference` writes the descriptions.

variable "reason" {
  description = <<-EOT
    A text that Nomad shows with the drain.
  EOT
  type        = string
  default     = null
}

variable "meta" {
  description = <<-EOT
    More metadata for Nomad's drain.
  EOT
  type        = map(string)
  default     = null
}

variable "state" {
  description = <<-EOT
    "released" returns the nodes to service.
    Deleting the drain from the code does not, since Terraform then runs no hook.
  EOT
  type        = string
  default     = "drained"
  nullable    = false

  validation {
    condition     = contains(["drained", "released"], lower(var.state))
    error_message = "state must be \"drained\" or \"released\"."
  }
}

variable "drain_on" {
  description = <<-EOT
    "destroy" drains only before machines are destroyed.
    That is when Terraform destroys this drain, or replaces something that it depends on.
  EOT
  type        = string
  default     = "create"
  nullable    = false

  validation {
    condition     = contains(["create", "destroy"], lower(var.drain_on))
    error_message = "drain_on must be \"create\" or \"destroy\"."
  }
}

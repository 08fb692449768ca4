variable "reason" {
  description = "A text that Nomad shows with the drain."
  type        = string
  default     = null
}

variable "meta" {
  description = "More metadata for Nomad's drain, as with `nomad node drain -meta`."
  type        = map(string)
  default     = null
}

variable "state" {
  description = "\"drained\" holds the nodes, and \"released\" returns them. Deleting the module block does not return them."
  type        = string
  default     = "drained"
  nullable    = false

  validation {
    condition     = contains(["drained", "released"], var.state)
    error_message = "state must be \"drained\" or \"released\"."
  }
}

variable "drain_on" {
  description = "With \"destroy\", the nodes are drained only when Terraform destroys this module, or when `after` changes."
  type        = string
  default     = "create"
  nullable    = false

  validation {
    condition     = contains(["create", "destroy"], var.drain_on)
    error_message = "drain_on must be \"create\" or \"destroy\"."
  }
}

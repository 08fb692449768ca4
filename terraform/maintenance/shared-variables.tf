# The variables that the modules maintenance and node-drain both have. Each has a copy of this file.
#
# Objects have the type `any` because Terraform silently drops an attribute that an object type lacks: a misspelt
# `exclude` would widen the run. The plan checks the name and the type of each attribute instead, and fails on a bad one.

variable "name" {
  description = "The name under which the cluster records progress. Each run needs its own. Under a new name, every node starts afresh."
  type        = string
  nullable    = false
}

variable "nodes" {
  description = <<-EOT
    Which nodes to take. Give at least one criterion. A node must match all of them, and any one value of a list.

      all            bool                         selects every node
      names          list(string)                 globs on the node's name
      ids            list(string)                 full IDs, or prefixes that only one node has
      datacenters    list(string)
      node_pools     list(string)
      node_classes   list(string)
      meta           map(string or list(string))
      attributes     map(string or list(string))  keys as `nomad node status -verbose` shows them
      nomad_version  string                       a semver range, such as "<1.11.0"
      filter         string                       a Nomad filter expression
      exclude        object                       criteria like these, for nodes to leave out
      allow_empty    bool                         accepts a group that matches no node before its revision has begun
  EOT
  type        = any
  nullable    = false
}

variable "policy" {
  description = <<-EOT
    How many nodes go out at once, and how their work is moved. docs/policy.md explains each attribute.
    Durations are strings such as "90s" or "1h30m".

      max_unavailable     number or string      1 by default; or a share such as "25%", or "all"
      canary_nodes        number                how many nodes go first: 1 in a maintenance, 0 in a drain
      topology            string                "datacenter", "meta.KEY" or "attr.KEY"
      strategy            string                "continuous" (default) or "waves"
      overlap             bool                  starts a node's job while its replacements become healthy (default true)
      cordon              string                "auto" (default), "wave", "group" or "brief"
      grace               string                time for work to leave by itself, or "forever"
      deadline            string                time to empty a node: "1h" by default, or "none"
      on_deadline         string                "halt" (default) or "force"
      force               bool                  stops everything at once, with no check of room or health
      ignore_system_jobs  bool or list(string)  the system jobs that stay on the node
      surge               string                "auto" (default), "none", "singletons" or "all"
      never_surge         list(string)          jobs that are never surged
      allow_unplaced      list(string)          jobs that may run short until their node returns
      ignore_unhealthy    list(string)          jobs whose health is not waited for
      ignore_owners       list(string)          jobs whose owners' terms are set aside
      consul_maintenance  bool                  holds each empty node in Consul maintenance mode
      wave_interval       string                time after a node, before another takes its place
      max_failed_nodes    number                failed nodes that do not halt the run
      window              object or list        { days, start, end, time_zone }: when nodes may start
      blackouts           list(object)          { from, to, time_zone }: when no node starts
      max_duration        string                the run pauses after this long
      checks              list(object)          { name, timeout, command, http, prometheus = { address, query, token_env } }
      approval            string                "none" (default), "canary" or "wave"
      rebalance           bool                  spreads out bunched services at the end; unset, only those left on one node
  EOT
  type        = any
  default     = null
}

variable "cluster" {
  description = <<-EOT
    How to reach Nomad and Consul. What is left out comes from the NOMAD_* and CONSUL_* environment variables.

      address          string
      region           string
      token_env        string  the name of the environment variable that holds the token
      token_file       string
      ca_cert          string  a path, as are the next three
      ca_path          string
      client_cert      string
      client_key       string
      tls_server_name  string
      lease            string  how long a process may be silent before others take it for dead
      consul           object  the same for Consul, without region and lease, and with agent_port
  EOT
  type        = any
  default     = null
}

variable "on_skipped" {
  description = "Whether a node that is down, cordoned or held should \"warn\" or \"fail\". Unset, it fails, unless it is down, was not named, and not every node was skipped."
  type        = string
  default     = null
}

variable "accept" {
  description = "Risks that the run would otherwise refuse, each as CODE or CODE:JOB-PATTERN. The codes are disk-left-behind and consul-unseen, and with no pattern hides-failure, script-reboots and script-drains."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "wait_for" {
  description = <<-EOT
    New capacity to wait for before any node is touched.

      nodes    object  required; criteria as in the variable nodes
      count    number  how many must be ready; 1 by default
      timeout  string  "15m" by default
  EOT
  type        = any
  default     = null
}

variable "hooks" {
  description = "Shell commands that run where Terraform runs, once for each node: before_drain and after_return."
  type        = map(string)
  default     = null
}

variable "notify" {
  description = <<-EOT
    A list of chat webhooks to tell how the run goes.

      url_env  string        required; the name of the environment variable that holds the URL
      on       list(string)  any of "started", "paused", "halted", "node-failed" and "done"; all by default
      output   bool          whether it also gets the end of a failed script's output; false by default
  EOT
  type        = any
  default     = null
}

variable "run_by" {
  description = "Who carries the run out. With \"controller\", the apply only stores the run for `nomad-maintenance serve`."
  type        = string
  default     = "deploy"
  nullable    = false

  validation {
    condition     = contains(["deploy", "controller"], var.run_by)
    error_message = "run_by must be \"deploy\" or \"controller\"."
  }
}

variable "after" {
  description = "The IDs of resources or other runs that must be applied first. Unlike depends_on, this does not put off the preview."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for id in var.after : id != null])
    error_message = "after holds null. A run has no id if it has run_by = \"controller\" or drain_on = \"destroy\", since nothing can wait for it."
  }
}

# The variables that the modules maintenance and node-drain both have. `npm run reference` writes the
# descriptions, and copies this file from the first to the second.
#
# Objects have the type `any` because Terraform silently drops an attribute that an object type lacks: a misspelt
# `exclude` would widen the run. The plan checks the name and the type of each attribute instead, and fails on a bad one.

variable "name" {
  description = <<-EOT
    The name under which the cluster records progress. Under a new one, every node starts afresh.
  EOT
  type        = string
  nullable    = false
}

variable "nodes" {
  description = <<-EOT
    Which nodes to take.
    A node must match every criterion, and any one value of a list.

      all            Selects every node. Default: `false`.
      names          Globs for the node's name, such as `web-*`.
      ids            Node IDs, or prefixes that only one node has.
      datacenters    The node's datacenter.
      node_pools     The node's pool.
      node_classes   The node's class.
      meta           For each key of the node's meta, a value or a list.
      attributes     Like `meta`, with keys as in `nomad node status -verbose`.
      nomad_version  A semver range, such as `<1.11.0`.
      filter         An expression in Nomad's filter language.
      exclude        Criteria for nodes to leave out.
      allow_empty    Accepts a group that matches no node. Default: `false`.
  EOT
  type        = any
  nullable    = false
}

variable "policy" {
  description = <<-EOT
    How the nodes are drained.

      max_unavailable              The most nodes out at once: a number, "all", or a share such as "25%". Default: `1`.
      canary_nodes                 How many nodes go first. Default: 1, but 0 in a drain or with "all".
      topology                     The nodes that are out share one value of "datacenter", "meta.KEY" or "attr.KEY".
      wave_interval                The wait after a node or wave. The moved services must still be healthy after it. Default: "0s".
      max_failed_nodes             How many nodes may fail without a halt. It must be below `max_unavailable`. Default: `0`.
      strategy                     With "waves", nodes start together, in order of name, once the last wave is back. Default: "continuous".
      overlap                      With `false`, a node's job waits until the work that left it is healthy, and the next node until its system jobs are. Default: `true`.
      cordon                       Whether waiting nodes are ineligible: never ("wave"), throughout ("group"), or only while replacements are placed ("brief"). "auto" is "brief" in a maintenance and "group" in a drain. Default: "auto".
      rebalance                    With `true`, a last pass spreads out what the run has bunched. With `false`, there is none.
      surge                        Which groups start a replacement first: "none", "all", "singletons" (those of count 1), or "auto" (singletons whose `update` block has a `canary`). Default: "auto".
      never_surge                  Jobs that are never surged, whatever their meta says. Default: `[]`.
      allow_unplaced               Jobs whose copies may stop though they have no other place. Default: `[]`.
      ignore_owners                Jobs whose owners' terms are set aside. Default: `[]`.
      ignore_unhealthy             Jobs whose health and deployments are not waited for. Default: `[]`.
      ignore_system_jobs           System jobs that keep running beside your job, or `true` for all. Default: `false`.
      grace                        How long work may take to leave an ineligible node by itself. "forever" never evicts. Default: "0s".
      deadline                     How long emptying a node may take after `grace`, or "none". Default: "1h".
      on_deadline                  "force" stops what is left, and reports it. Default: "halt".
      force                        Stops everything at once, with no check of room or health. Default: `false`.
      window                       When nodes may start. Of several windows, any will do. Default: any time.
      window.days                  The days on which it opens. Default: every day.
      window.start                 When it opens, such as `22:00`. Required.
      window.end                   When it closes: the next day, unless later than `start`. Required.
      window.time_zone             An IANA time zone. Default: that of the other windows or the schedule, or else UTC.
      blackouts                    When no node starts, even inside a window. Default: `[]`.
      blackouts.from               A date, or a time such as `2026-12-24T18:00`. Required.
      blackouts.to                 Its end. A date includes that whole day. Required.
      blackouts.time_zone          An IANA time zone. Default: that of the windows or the schedule, or else UTC.
      max_duration                 After this long no node starts, and the run pauses.
      checks                       What must be well outside Nomad. Give each one of `command`, `http` and `prometheus`. Default: `[]`.
      checks.name                  What messages call the check. Required.
      checks.timeout               How long it may fail before the run halts. Default: "15m".
      checks.command               A script, run in the project's folder, that must exit with 0.
      checks.http                  A URL that must answer 2xx, without a redirect.
      checks.prometheus            Passes if the result is empty and has no warnings.
      checks.prometheus.address    The server's URL, without `/api`. Required.
      checks.prometheus.query      A query that finds what is wrong. Required.
      checks.prometheus.token_env  The environment variable with a bearer token.
      approval                     Pauses after the canary nodes ("canary") or each wave ("wave"). Default: "none".
      consul_maintenance           Keeps each empty node in Consul maintenance mode until just before it returns. Default: `false`.
  EOT
  type        = any
  default     = null
}

variable "cluster" {
  description = <<-EOT
    How to reach Nomad and Consul.

      address            An HTTP address, or a socket such as `unix:///run/nomad.sock`.
      token_env          The environment variable with the token.
      token_file         A file with the token.
      ca_cert            The certificate authority's PEM file.
      ca_path            A folder of authorities' PEM files.
      client_cert        The client certificate's PEM file.
      client_key         The client key's PEM file.
      tls_server_name    The name in the server's certificate.
      region             The Nomad region.
      lease              How long a process may be silent before others take it for dead. Default: "30s".
      consul             How to reach Consul: the props from `address` to `tls_server_name`.
      consul.agent_port  The HTTP port of each node's Consul agent. Default: that of `address`.
  EOT
  type        = any
  default     = null
}

variable "on_skipped" {
  description = <<-EOT
    Whether a skipped node should "warn" or "fail".
    Unset, it fails. But a node that is down only warns, unless it was given by name or ID, or every node was skipped.
  EOT
  type        = string
  default     = null
}

variable "accept" {
  description = <<-EOT
    Risks to take, each as `CODE` or `CODE:JOB-PATTERN`.
    The codes are `disk-left-behind` and `consul-unseen`, and with no pattern `hides-failure`, `script-reboots` and `script-drains`.
  EOT
  type        = any
  default     = []
  nullable    = false
}

variable "wait_for" {
  description = <<-EOT
    New capacity to wait for before any node is touched.

      nodes    A NodeGroup of the new nodes. Required.
      count    How many must be ready. Default: `1`.
      timeout  How long to wait. Default: "15m".
  EOT
  type        = any
  default     = null
}

variable "hooks" {
  description = <<-EOT
    Scripts to run on the deploying machine for each node.

      before_drain  Runs once the node is ineligible, before anything is evicted.
      after_return  Runs once the node is back in service.
  EOT
  type        = map(string)
  default     = null
}

variable "notify" {
  description = <<-EOT
    Webhooks to tell how the run goes.

      url_env  The environment variable with the URL, which is never printed. Required.
      on       Any of `started`, `node-failed`, `paused`, `halted` and `done`. Default: all.
      output   Posts the end of a failed script's output, in place of the `logs` command. Default: `false`.
  EOT
  type        = any
  default     = null
}

variable "run_by" {
  description = <<-EOT
    With "controller", a deploy only stores the run for `nomad-maintenance serve`.
    Nothing can then depend on the run.
  EOT
  type        = string
  default     = "deploy"
  nullable    = false

  validation {
    condition     = contains(["deploy", "controller"], lower(var.run_by))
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

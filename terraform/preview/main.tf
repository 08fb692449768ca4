# The part that the modules maintenance and node-drain share. It is not for use on its own.

terraform {
  required_version = ">= 1.5"
  required_providers {
    external = { source = "hashicorp/external", version = "~> 2.3" }
    null     = { source = "hashicorp/null", version = "~> 3.2" }
  }
}

variable "kind" {
  description = "The kind of the manifest: maintenance or drain."
  type        = string
}

variable "settings" {
  description = "The calling module's variables, by name."
  type        = any
}

locals {
  program = coalescelist(data.external.program[*].result.program, ["node", "${path.module}/../../dist/cli.js"])

  # One sensitive value would hide all of a hook's output. Older releases let `nonsensitive` take only what is sensitive.
  context = nonsensitive(sensitive(jsonencode({ construct = var.settings.name, baseDir = "." })))

  # The preview leaves these out of the scripts that it shows. Before `issensitive` came, `nonsensitive` could tell.
  sensitive_fields = flatten([
    for name in ["job", "hooks", "policy"] : [
      for key in nonsensitive(sensitive(try(keys(var.settings[name]), []))) : "${name}.${key}"
      if try(issensitive(jsonencode(var.settings[name][key])), can(nonsensitive(jsonencode(var.settings[name][key]))))
    ]
  ])

  texts = { for name, value in var.settings : name => try(tostring(value), jsonencode(value)) }

  # No plan shows the values of env and variables. A trigger that is gone shows what it was, and an earlier state has
  # them in `job`. So that stays, and is sensitive.
  valued = [for key in nonsensitive(sensitive(try(keys(var.settings.job), []))) : key if contains(["env", "variables"], key)]
  hidden = {
    job = sensitive(sha256(jsonencode(lookup(var.settings, "job", null))))
    job_shown = try(jsonencode(merge(var.settings.job, {
      for key in local.valued : key => try({ for name in keys(var.settings.job[key]) : name => "(not shown)" }, "(not shown)")
    })), null)
  }
  shown = merge(local.texts, { for name, text in local.hidden : name => text if length(local.valued) > 0 })

  # Terraform prints every value that a failed condition names, which would be whole previews without these.
  is_valid   = lookup(data.external.preview.result, "invalid", "") == ""
  no_problem = data.external.preview.result.problem == ""
}

# Without the built program beside it, the module needs the right one on the PATH. A preview may be put off until the
# apply, but this fails the plan.
data "external" "program" {
  count   = fileexists("${path.module}/../../dist/cli.js") ? 0 : 1
  program = ["sh", "${path.module}/../from-path.sh", "check"]
}

# Plans against the cluster whenever Terraform plans, and writes nothing.
data "external" "preview" {
  program = concat(local.program, ["terraform", "preview"])
  # A plan shows the query whenever a part of it is not known yet.
  query = {
    variables = sensitive(jsonencode(merge(var.settings, { version = 1, kind = var.kind })))
    sensitive = jsonencode(local.sensitive_fields)
    context   = local.context
  }
}

# Does nothing but show the variables, so that a plan has every change, even one that starts no run.
resource "null_resource" "settings" {
  # A longer value stalls Terraform's rendering of the difference.
  triggers = { for name, text in local.shown : name => text == null ? null : length(text) > 16384 ? sha256(text) : text }

  lifecycle {
    precondition {
      condition     = local.is_valid
      error_message = lookup(data.external.preview.result, "invalid", "")
    }
  }
}

# A check only warns, so a cluster that cannot be reached blocks neither the rest of the plan nor a destroy.
check "preview" {
  assert {
    condition     = local.no_problem
    error_message = data.external.preview.result.problem
  }
}

output "text" {
  description = "The plan, for people to read. It has a timestamp, so no two are the same."
  value       = data.external.preview.result.preview
}

output "pending" {
  description = "A warning about nodes that are still to do, or an empty text."
  value       = data.external.preview.result.pending
}

output "context" {
  description = "What every hook needs to know of its caller."
  value       = local.context
}

output "environment" {
  description = "What the hooks of a run get: the context, and the reviewed run."
  value = merge(
    { for key, part in data.external.preview.result : key => part if startswith(key, "NOMAD_MAINTENANCE_HOOK_PAYLOAD_") },
    { NOMAD_MAINTENANCE_HOOK_CONTEXT = local.context },
  )
}

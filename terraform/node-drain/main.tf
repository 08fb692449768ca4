# Takes nodes out of service and holds them, during `terraform apply` or before machines are destroyed. See docs/modules.md.
# The names and triggers of these resources are in users' state, and must stay.

terraform {
  required_version = ">= 1.5"
  required_providers {
    null = { source = "hashicorp/null", version = "~> 3.2" }
  }
}

locals {
  settings = {
    name       = var.name
    nodes      = var.nodes
    policy     = var.policy
    cluster    = var.cluster
    on_skipped = var.on_skipped
    accept     = var.accept
    wait_for   = var.wait_for
    hooks      = var.hooks
    notify     = var.notify
    run_by     = var.run_by
    reason     = var.reason
    meta       = var.meta
    state      = var.state
    drain_on   = var.drain_on
  }
  # At its default, accept must leave the triggers and inputs in users' state as they are.
  given = { for name, value in local.settings : name => value if name != "accept" || length(var.accept) > 0 }

  # A destroy hook may not read a local, so each repeats this.
  executor       = fileexists("${path.module}/../../dist/cli.js") ? ["node", "${path.module}/../../dist/cli.js", "terraform"] : ["sh", "${path.module}/../from-path.sh"]
  for_controller = lower(var.run_by) == "controller"
  handover       = { for name, value in local.given : name => value if name != "cluster" }
  criteria       = try({ for key, value in var.nodes : key => value if key != "allow_empty" }, null)
  drains_now     = lower(var.drain_on) == "create"

  environment = merge(module.preview.environment, {
    NOMAD_MAINTENANCE_HOOK_FIRST_NAME = nonsensitive(sensitive(jsonencode(one(terraform_data.release[*].triggers_replace))))
  })

  # Each preview has a timestamp, so it equals the trigger only on a resource that this plan creates.
  run_is_planned    = one(null_resource.run[*].triggers.preview) == module.preview.text
  resume_is_planned = one(null_resource.resume[*].triggers.preview) == module.preview.text
  no_drift          = !local.drains_now || module.preview.pending == "" || local.run_is_planned || local.resume_is_planned
}

module "preview" {
  source    = "../preview"
  kind      = "drain"
  settings  = local.given
  selectors = { nodes = local.criteria }
}

# Drains by the variables of the last apply, which describe the machines that are about to go.
resource "terraform_data" "drain" {
  count = local.drains_now ? 0 : 1

  input            = { context = module.preview.context, variables = jsonencode(merge(local.given, { version = 1, kind = "drain" })) }
  triggers_replace = var.after
  depends_on       = [module.preview]

  provisioner "local-exec" {
    when        = destroy
    interpreter = fileexists("${path.module}/../../dist/cli.js") ? ["node", "${path.module}/../../dist/cli.js", "terraform"] : ["sh", "${path.module}/../from-path.sh"]
    command     = "drain"
    environment = {
      NOMAD_MAINTENANCE_HOOK_CONTEXT = nonsensitive(sensitive(self.input.context))
      NOMAD_MAINTENANCE_HOOK_INPUT   = nonsensitive(sensitive(jsonencode(self.input)))
    }
  }
}

# Returns the nodes on destroy. It has no create hook, since a resource whose hook has failed runs no destroy hook.
resource "terraform_data" "release" {
  count = local.drains_now ? 1 : 0

  input = {
    context = module.preview.context
    variables = jsonencode({
      name               = var.name
      cluster            = var.cluster
      hooks              = var.hooks
      consul_maintenance = try(var.policy.consul_maintenance, null)
    })
  }
  # Keeps the first name, under which nodes may still be held.
  triggers_replace = { variables = jsonencode({ name = var.name }) }
  depends_on       = [module.preview, var.after]

  lifecycle {
    ignore_changes = [triggers_replace]
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = fileexists("${path.module}/../../dist/cli.js") ? ["node", "${path.module}/../../dist/cli.js", "terraform"] : ["sh", "${path.module}/../from-path.sh"]
    command     = "release"
    environment = {
      NOMAD_MAINTENANCE_HOOK_CONTEXT    = nonsensitive(sensitive(self.input.context))
      NOMAD_MAINTENANCE_HOOK_INPUT      = nonsensitive(sensitive(jsonencode(self.input)))
      NOMAD_MAINTENANCE_HOOK_FIRST_NAME = nonsensitive(sensitive(jsonencode(self.triggers_replace)))
    }
  }
}

# Takes the run back from the controller on destroy, and under its old name when the name changes.
resource "terraform_data" "withdraw" {
  count = local.for_controller ? 1 : 0

  input            = { context = module.preview.context, variables = jsonencode({ name = var.name, cluster = var.cluster }) }
  triggers_replace = var.name
  depends_on       = [module.preview, terraform_data.release, var.after]

  provisioner "local-exec" {
    when        = destroy
    interpreter = fileexists("${path.module}/../../dist/cli.js") ? ["node", "${path.module}/../../dist/cli.js", "terraform"] : ["sh", "${path.module}/../from-path.sh"]
    command     = "withdraw"
    environment = {
      NOMAD_MAINTENANCE_HOOK_CONTEXT = nonsensitive(sensitive(self.input.context))
      NOMAD_MAINTENANCE_HOOK_INPUT   = nonsensitive(sensitive(jsonencode(self.input)))
    }
  }
}

# Creating this carries the run out.
resource "null_resource" "run" {
  count = local.drains_now ? 1 : 0

  triggers = {
    name  = var.name
    nodes = substr(sha256(jsonencode(module.preview.selectors.nodes)), 0, 16)
    state = lower(var.state)
    # The controller works from its own copy, so any change must be stored again.
    handover = local.for_controller ? substr(sha256(jsonencode(local.handover)), 0, 16) : null
    preview  = module.preview.text
  }
  depends_on = [module.preview, terraform_data.release, terraform_data.withdraw, var.after]

  # Terraform shows an ignored trigger afresh when it creates the resource, and otherwise sees no change in it.
  lifecycle {
    ignore_changes = [triggers["preview"]]
  }

  # Terraform's error would repeat all that a failed hook has printed. So a second, short hook fails in its place.
  provisioner "local-exec" {
    interpreter = local.executor
    command     = "run"
    environment = merge(local.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.id })
    on_failure  = continue
  }

  provisioner "local-exec" {
    interpreter = local.executor
    command     = "verdict"
    environment = { NOMAD_MAINTENANCE_HOOK_TICKET = self.id }
  }
}

# If Terraform is killed during a hook, its state may hold that resource as if it had succeeded. Those after it are then
# still missing: resume goes on with the run, and since it can be killed likewise, confirm only asks and fails.
resource "null_resource" "resume" {
  count = local.drains_now ? 1 : 0

  triggers = {
    run     = null_resource.run[0].id
    preview = local.run_is_planned ? "see null_resource.run" : module.preview.text
  }

  lifecycle {
    ignore_changes = [triggers["preview"]]
  }

  provisioner "local-exec" {
    interpreter = local.executor
    command     = "resume"
    environment = merge(local.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.triggers.run })
  }
}

resource "null_resource" "confirm" {
  count = local.drains_now ? 1 : 0

  triggers   = { run = null_resource.run[0].id }
  depends_on = [null_resource.resume]

  provisioner "local-exec" {
    interpreter = local.executor
    command     = "confirm"
    environment = merge(local.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.triggers.run })
  }
}

check "drift" {
  assert {
    condition     = local.no_drift
    error_message = replace(module.preview.pending, "RESOURCE_ID", join("", null_resource.run[*].id))
  }
}

output "id" {
  description = "Known once the drain has finished, so that what uses it waits. It is null with run_by = \"controller\" or drain_on = \"destroy\"."
  value       = local.for_controller ? null : one(null_resource.confirm[*].id)
}

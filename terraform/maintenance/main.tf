# Drains each node, runs the job on it and returns it to service, during `terraform apply`. See docs/modules.md.
# The names and triggers of these resources are in users' state, and must stay.

terraform {
  required_version = ">= 1.5"
  required_providers {
    null = { source = "hashicorp/null", version = "~> 3.2" }
  }
}

locals {
  settings = {
    name            = var.name
    nodes           = var.nodes
    policy          = var.policy
    cluster         = var.cluster
    on_skipped      = var.on_skipped
    accept          = var.accept
    wait_for        = var.wait_for
    hooks           = var.hooks
    notify          = var.notify
    run_by          = var.run_by
    job             = var.job
    revision        = var.revision
    rerun_on        = var.rerun_on
    retry_failed    = var.retry_failed
    keep_ineligible = var.keep_ineligible
    drain           = var.drain
    schedule        = var.schedule
    state           = var.state
  }
  # At their defaults, accept and state must leave the triggers and inputs in users' state as they are.
  state = { for name, value in { state = lower(var.state) } : name => value if value != "applied" }
  given = merge({ for name, value in local.settings : name => value if name != "state" && (name != "accept" || length(var.accept) > 0) }, local.state)

  # A destroy hook may not read a local, so each repeats this.
  executor       = fileexists("${path.module}/../../dist/cli.js") ? ["node", "${path.module}/../../dist/cli.js", "terraform"] : ["sh", "${path.module}/../from-path.sh"]
  for_controller = lower(var.run_by) == "controller"
  handed_job     = try({ for key, value in var.job : key => value if key != "undo" || lower(var.state) == "undone" }, null)
  handover       = merge({ for name, value in local.given : name => value if name != "cluster" }, { job = local.handed_job })
  criteria       = try({ for key, value in var.nodes : key => value if key != "allow_empty" }, null)

  # What the job does to a node. A change to its time-outs, resources or undo starts no run.
  limits = ["timeout", "resources", "verify_resources", "ahead_at_once"]
  acting = try({ for key, value in var.job : key => value if !contains(concat(local.limits, ["reboot", "undo"]), key) }, null)
  # Each spelling of a value gives the same trigger.
  job_content = {
    job = try(merge(
      local.acting,
      { for key, map in local.acting : key => { for name, value in map : name => tostring(value) } if contains(["env", "meta"], key) && map != null },
      { for key, value in local.acting : key => tostring(value) if key == "namespace" },
      { for key, value in local.acting : key => lower(value) if key == "run_on" && value != null },
      { for key, value in local.acting : key => module.preview.selectors.replaced_by if key == "replaced_by" },
    ), local.acting)
    reboot = try(
      { for key, value in var.job.reboot : key => value if !contains(local.limits, key) },
      { "true" = {}, "yes" = {}, "on" = {} }[lower(var.job.reboot)],
      null,
    )
    files = local.file_digests
  }
  # The preview says what is wrong with a file that cannot be read.
  file_digests = [for key in ["script_file", "jobspec_file"] : try(filesha256(var.job[key]), null)]

  # Each preview has a timestamp, so it equals the trigger only on a resource that this plan creates.
  run_is_planned    = null_resource.run.triggers.preview == module.preview.text
  resume_is_planned = null_resource.resume.triggers.preview == module.preview.text
  no_drift          = module.preview.pending == "" || local.run_is_planned || local.resume_is_planned
}

module "preview" {
  source    = "../preview"
  kind      = "maintenance"
  settings  = local.given
  selectors = { nodes = local.criteria, replaced_by = try(var.job.replaced_by, null) }
}

# Takes the run back from the controller on destroy, and under its old name when the name changes.
resource "terraform_data" "withdraw" {
  count = local.for_controller ? 1 : 0

  input            = { context = module.preview.context, variables = jsonencode({ name = var.name, cluster = var.cluster }) }
  triggers_replace = var.name
  depends_on       = [module.preview, var.after]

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
  triggers = merge(local.state, {
    name     = var.name
    nodes    = substr(sha256(jsonencode(module.preview.selectors.nodes)), 0, 16)
    revision = var.revision
    job      = lower(var.rerun_on) == "revision" ? null : substr(sha256(jsonencode(local.job_content)), 0, 16)
    # The controller works from its own copy, so any change must be stored again.
    handover = local.for_controller ? substr(sha256(jsonencode([local.handover, local.file_digests])), 0, 16) : null
    preview  = module.preview.text
  })
  depends_on = [module.preview, terraform_data.withdraw, var.after]

  # Terraform shows an ignored trigger afresh when it creates the resource, and otherwise sees no change in it.
  lifecycle {
    ignore_changes = [triggers["preview"]]
  }

  # Terraform's error would repeat all that a failed hook has printed. So a second, short hook fails in its place.
  provisioner "local-exec" {
    interpreter = local.executor
    command     = "run"
    environment = merge(module.preview.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.id })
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
  triggers = {
    run     = null_resource.run.id
    preview = local.run_is_planned ? "see null_resource.run" : module.preview.text
  }

  lifecycle {
    ignore_changes = [triggers["preview"]]
  }

  provisioner "local-exec" {
    interpreter = local.executor
    command     = "resume"
    environment = merge(module.preview.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.triggers.run })
  }
}

resource "null_resource" "confirm" {
  triggers   = { run = null_resource.run.id }
  depends_on = [null_resource.resume]

  provisioner "local-exec" {
    interpreter = local.executor
    command     = "confirm"
    environment = merge(module.preview.environment, { NOMAD_MAINTENANCE_HOOK_TICKET = self.triggers.run })
  }
}

check "drift" {
  assert {
    condition     = local.no_drift
    error_message = replace(module.preview.pending, "RESOURCE_ID", null_resource.run.id)
  }
}

output "id" {
  description = "Known once the run has finished, so that what uses it waits. It is null with run_by = \"controller\"."
  value       = local.for_controller ? null : null_resource.confirm.id
}

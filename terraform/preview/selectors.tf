# Gives every spelling of a selector the same trigger: `names = "a"` is `names = ["a"]`. What is clean stays as it is.
# The executor cannot do this, since a trigger would then be unknown whenever Terraform puts the preview off.

variable "selectors" {
  description = "Selectors of nodes as they were written, by any name."
  type        = any
}

locals {
  lists = ["names", "ids", "datacenters", "node_pools", "node_classes"]

  # For each selector, its own criteria and those of its `exclude`, and of the `exclude` in that.
  # The preview says what is wrong with a bad one.
  levels = { for name, selector in var.selectors : name => [
    for level in [selector, try(selector.exclude, null), try(selector.exclude.exclude, null)] : try(merge(
      { for key, value in level : key => value },
      { for key, value in level : key => contains(["true", "yes", "on"], lower(value)) if key == "all" && value != null },
      { for key, value in level : key => [for item in flatten([value]) : tostring(item)] if contains(local.lists, key) && value != null },
      { for key, map in level : key => {
        for entry, value in map : entry => try(tostring(value), [for item in value : tostring(item)])
      } if contains(["meta", "attributes"], key) && map != null },
    ), level)
  ] }
}

output "selectors" {
  description = "The selectors in their clean spelling."
  value = { for name, levels in local.levels : name => try(
    merge(levels[0], { for key, value in levels[0] : key => try(
      merge(levels[1], { for inner, value in levels[1] : inner => levels[2] if inner == "exclude" }),
      levels[1],
    ) if key == "exclude" }),
    levels[0],
  ) }
}

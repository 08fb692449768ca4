# Drains a machine's node before Terraform replaces or destroys the machine. If the drain fails, the machine stays.
# Install the package into this folder with npm first.

variable "image" {
  description = "Changing it replaces the machine."
  type        = string
  default     = "image-1"
}

# Stands for an aws_instance or the like.
resource "terraform_data" "machine" {
  triggers_replace = var.image
}

module "before_it_goes" {
  source = "./node_modules/cdktf-nomad-maintenance/terraform/node-drain"

  name     = "machine/before-it-goes"
  nodes    = { attributes = { "unique.platform.aws.instance-id" = terraform_data.machine.id } }
  drain_on = "destroy"
  after    = [terraform_data.machine.id]
}

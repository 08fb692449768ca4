# Patches Debian or Ubuntu workers rack by rack, and reboots those that need it.
# Install the package into this folder with npm first. Each month, change `revision` in a pull request.

module "monthly" {
  source = "./node_modules/cdktf-nomad-maintenance/terraform/maintenance"

  name     = "os-patching/monthly"
  revision = "2026-12"

  nodes = {
    meta       = { role = "worker" }
    attributes = { "os.name" = ["debian", "ubuntu"] }
  }

  policy = {
    max_unavailable = "25%"
    topology        = "meta.rack"
    surge           = "singletons"
  }

  job = {
    script = <<-EOT
      dpkg-query -W | sort >packages
      apt-get update -o APT::Update::Error-Mode=any
      apt-get -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade
      echo "upgraded=$(dpkg-query -W | sort | comm -13 packages - | wc -l)" >>"$MAINTENANCE_OUTPUT"
    EOT
    # needrestart would otherwise restart services, Nomad among them, in the middle of the script.
    env     = { DEBIAN_FRONTEND = "noninteractive", NEEDRESTART_SUSPEND = "1" }
    timeout = "45m"
    reboot  = { when = "test -f /var/run/reboot-required" }
    verify  = <<-EOT
      echo "kernel=$(uname -r)" >>"$MAINTENANCE_OUTPUT"
      systemctl is-system-running --wait
    EOT
  }
}

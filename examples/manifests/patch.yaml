# yaml-language-server: $schema=../../manifest.schema.json
# Patches the workers a quarter at a time, rack by rack, and reboots those that need it.
# To run it again on every node, change the revision.
version: 1
kind: maintenance
name: monthly
revision: '2026-12'
nodes:
  meta: { role: worker }
policy:
  maxUnavailable: 25%
  topology: meta.rack
  surge: singletons
  # Pause in time for a pipeline's limit. The same command resumes.
  maxDuration: 4h
job:
  script: |
    export DEBIAN_FRONTEND=noninteractive
    dpkg-query -W | sort >packages
    apt-get update -o APT::Update::Error-Mode=any
    DEBIAN_FRONTEND=noninteractive apt-get -y -o Dpkg::Options::=--force-confold upgrade
    echo "upgraded=$(dpkg-query -W | sort | comm -13 packages - | wc -l)" >>"$MAINTENANCE_OUTPUT"
  reboot:
    when: test -f /var/run/reboot-required
  verify: |
    echo "kernel=$(uname -r)" >>"$MAINTENANCE_OUTPUT"
    systemctl is-active nomad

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
    apt-get update -o APT::Update::Error-Mode=any
    DEBIAN_FRONTEND=noninteractive apt-get -y -o Dpkg::Options::=--force-confold upgrade
  reboot:
    when: test -f /var/run/reboot-required
  verify: systemctl is-active nomad

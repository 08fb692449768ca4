// Patches Debian or Ubuntu workers rack by rack on Saturday nights, draining and rebooting only those that need it.
// Each month, change `revision` in a pull request. Let the pipeline deploy on a schedule: a paused run resumes.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'os-patching');

const workers = new NodeGroup(stack, 'workers', {
  meta: { role: 'worker' },
  attributes: { 'os.name': ['debian', 'ubuntu'] },
});

const gentle = new DrainPolicy(stack, 'gentle', {
  maxUnavailable: '25%',
  topology: 'meta.rack',
  surge: 'singletons',
  window: { days: ['sat'], start: '22:00', end: '04:00', timeZone: 'Europe/Berlin' },
  blackouts: [{ from: '2026-12-23', to: '2027-01-02', timeZone: 'Europe/Berlin' }],
});

const patch = new MaintenanceJob(stack, 'patch', {
  // A node with nothing to install and no reboot pending is not drained.
  unless: `
    apt-get update -o APT::Update::Error-Mode=any
    apt-get --simulate -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade >upgrades
    ! grep ^Inst upgrades && test ! -f /var/run/reboot-required
  `,
  // Runs while the node still serves. A held lock or a broken mirror fails it here, with nothing evicted.
  prepare: `
    apt-get update -o APT::Update::Error-Mode=any
    apt-get check
    apt-get -y --download-only -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade
  `,
  // The history keeps what a script writes to MAINTENANCE_OUTPUT.
  script: `
    dpkg-query -W | sort >packages
    apt-get -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade
    echo "upgraded=$(dpkg-query -W | sort | comm -13 packages - | wc -l)" >>"$MAINTENANCE_OUTPUT"
  `,
  // needrestart would otherwise restart services, Nomad among them, in the middle of the script.
  env: { DEBIAN_FRONTEND: 'noninteractive', NEEDRESTART_SUSPEND: '1' },
  timeout: '45m',
  reboot: { when: 'test -f /var/run/reboot-required' },
  verify: `
    echo "kernel=$(uname -r)" >>"$MAINTENANCE_OUTPUT"
    test -z "$(dpkg --audit)" && systemctl is-system-running --wait
  `,
});

new Maintenance(stack, 'monthly', { nodes: workers, policy: gentle, job: patch, revision: '2026-12' });

app.synth();

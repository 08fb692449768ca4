// Has the controller patch the workers every Saturday night. A deploy only stores the run, and ends at once.
// It needs a running `nomad-maintenance serve`; see docs/controller.md.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'patching');

new Maintenance(stack, 'weekly', {
  nodes: new NodeGroup(stack, 'workers', { meta: { role: 'worker' } }),
  policy: new DrainPolicy(stack, 'gentle', { maxUnavailable: '25%' }),
  job: new MaintenanceJob(stack, 'patch', {
    script: `
      apt-get update -o APT::Update::Error-Mode=any
      apt-get -y -o Dpkg::Options::=--force-confold upgrade
    `,
    env: { DEBIAN_FRONTEND: 'noninteractive', NEEDRESTART_SUSPEND: '1' },
    reboot: { when: 'test -f /var/run/reboot-required' },
  }),
  runBy: 'controller',
  schedule: { cron: '0 22 * * sat', timeZone: 'Europe/Berlin' },
});

app.synth();

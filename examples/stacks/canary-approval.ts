// Changes one worker, and waits for a person. No node starts while an alert that pages somebody is firing.
// The first deploy ends as paused. Look at the canary, run `nomad-maintenance resume kernel-settings`, and deploy again.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'canary');

const workers = new NodeGroup(stack, 'workers', { meta: { role: 'worker' } });

const watched = new DrainPolicy(stack, 'watched', {
  maxUnavailable: 2,
  approval: 'canary',
  checks: [
    {
      name: 'no-pages',
      timeout: '30m',
      prometheus: {
        address: 'https://prometheus.example.com',
        query: 'ALERTS{alertstate="firing", severity="page"}',
        tokenEnv: 'PROMETHEUS_TOKEN',
      },
    },
  ],
  rebalance: true,
});

const settings = new MaintenanceJob(stack, 'settings', {
  script: 'echo vm.swappiness=10 >/etc/sysctl.d/90-workers.conf; sysctl --system',
});

new Maintenance(stack, 'change', { name: 'kernel-settings', nodes: workers, policy: watched, job: settings });

app.synth();

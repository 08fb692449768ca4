// Upgrades the Nomad package on every client that runs an older version. Upgrade the servers first.
// A node stops matching the group once it is upgraded; the run still sees it through.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const VERSION = '1.11.3';

const app = new App();
const stack = new TerraformStack(app, 'nomad-upgrade');

const outdated = new NodeGroup(stack, 'outdated', { nomadVersion: `<${VERSION}` });

const careful = new DrainPolicy(stack, 'careful', {
  maxUnavailable: '10%',
  topology: 'datacenter',
  waveInterval: '2m',
});

const upgrade = new MaintenanceJob(stack, 'upgrade', {
  // The task outlives the agent if its unit has KillMode=process, as the one in the Nomad package does.
  script: `
    apt-get update -o APT::Update::Error-Mode=any
    apt-get -y -o Dpkg::Options::=--force-confold install "nomad=$VERSION-*"
    systemctl restart nomad
  `,
  env: { VERSION, DEBIAN_FRONTEND: 'noninteractive' },
  // Asks the running agent's own executable, since the one on disk is new even if the restart failed.
  verify: '"/proc/$(systemctl show --property MainPID --value nomad)/exe" version | grep -Fx "Nomad v$VERSION"',
});

new Maintenance(stack, 'clients', { nodes: outdated, policy: careful, job: upgrade, revision: VERSION });

app.synth();

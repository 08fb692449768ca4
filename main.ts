// The stack that `npm run demo` deploys to its local cluster.
// It selects only nodes with the meta demo=nomad-maintenance, so any other cluster refuses it and nothing changes.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'demo');

const workers = new NodeGroup(stack, 'workers', { meta: { demo: 'nomad-maintenance' } });

const gentle = new DrainPolicy(stack, 'gentle', { maxUnavailable: '50%', topology: 'meta.rack', surge: 'singletons' });

// On a real fleet this would upgrade the packages. The demo puts a stand-in on each node and names it in the meta.
const patch = new MaintenanceJob(stack, 'patch', {
  script: 'exec "$PATCH_TOOL"',
  env: { PATCH_TOOL: '${meta.patch_tool}' },
});

new Maintenance(stack, 'monthly', { nodes: workers, policy: gentle, job: patch, revision: '2026-12' });

app.synth();

// Replaces the machines of an AWS autoscaling group one by one, after its launch template has got a new image.
// Each client sets the meta instance_id. The deploying machine needs the AWS CLI.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'replace');

const isWorker = { meta: { role: 'worker' } };
const workers = new NodeGroup(stack, 'workers', isWorker);

const oneByOne = new DrainPolicy(stack, 'one-by-one', { surge: 'singletons' });

const terminate = new MaintenanceJob(stack, 'terminate', {
  runOn: 'executor',
  script: `
    id=$(node -p 'JSON.parse(process.env.MAINTENANCE_NODE_META).instance_id')
    aws autoscaling terminate-instance-in-auto-scaling-group --instance-id "$id" --no-should-decrement-desired-capacity
  `,
  // A node is done when a new worker has joined. No node that joins after the revision began is replaced.
  replacedBy: isWorker,
  timeout: '20m',
});

// If this stack also has the launch template, list it in dependsOn, and use its image as the revision.
new Maintenance(stack, 'new-image', { nodes: workers, policy: oneByOne, job: terminate, revision: 'image-2026-12' });

app.synth();

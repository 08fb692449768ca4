// Moves all work from the nodes of an old image to those of a new one, so that the old group can be deleted.
// The deploying machine needs the AWS CLI for the hook.
import { App, TerraformStack, TerraformVariable } from 'cdktf';
import { DrainPolicy, NodeDrain, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'retire');

const oldImage = new TerraformVariable(stack, 'old_image', { type: 'string' });
const newImage = new TerraformVariable(stack, 'new_image', { type: 'string' });
const capacity = new TerraformVariable(stack, 'new_capacity', { type: 'number', default: 6 });
const targets = new TerraformVariable(stack, 'target_group_arn', { type: 'string' });

const blue = new NodeGroup(stack, 'blue', { attributes: { 'platform.aws.ami-id': oldImage.stringValue } });
const green = new NodeGroup(stack, 'green', { attributes: { 'platform.aws.ami-id': newImage.stringValue } });

const seamless = new DrainPolicy(stack, 'seamless', { maxUnavailable: 2, surge: 'all', deadline: '2h' });

// If this stack also creates the new group, list that resource in dependsOn.
new NodeDrain(stack, 'blue-out', {
  nodes: blue,
  policy: seamless,
  reason: `replaced by ${newImage.stringValue}`,
  waitFor: { nodes: green, count: capacity.numberValue, timeout: '20m' },
  hooks: {
    beforeDrain: `
      id=$(node -p 'JSON.parse(process.env.MAINTENANCE_NODE_ATTRIBUTES)["unique.platform.aws.instance-id"]') &&
      aws elbv2 deregister-targets --target-group-arn '${targets.stringValue}' --targets "Id=$id" &&
      aws elbv2 wait target-deregistered --target-group-arn '${targets.stringValue}' --targets "Id=$id"
    `,
  },
});

app.synth();

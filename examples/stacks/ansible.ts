// Drains each worker, and runs an Ansible playbook against it from the deploying machine. The nodes need no raw_exec.
// Name your own playbook below. It may reboot the node, as the module ansible.builtin.reboot does.
import { App, TerraformStack } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';

const app = new App();
const stack = new TerraformStack(app, 'ansible');

const workers = new NodeGroup(stack, 'workers', { meta: { role: 'worker' } });

const gentle = new DrainPolicy(stack, 'gentle', { surge: 'singletons' });

const playbook = new MaintenanceJob(stack, 'playbook', {
  runOn: 'executor',
  // The comma makes the address an inventory of one host. The playbook can use the variable nomad_node.
  script: `
    ansible-playbook --inventory "$MAINTENANCE_NODE_ADDRESS," \\
      --extra-vars 'nomad_node={{lookup("env","MAINTENANCE_NODE_NAME")}}' playbooks/patch.yml
  `,
  timeout: '45m',
});

// Editing the playbook starts no run. Change the revision for that.
new Maintenance(stack, 'patch', { nodes: workers, policy: gentle, job: playbook, revision: '2026-12' });

app.synth();

import { execa } from 'execa';
import { PROJECT_ROOT } from '../../dev/toolchain';

test('the demo rolls a cluster through cdktf deploy', async () => {
  const { stdout } = await execa(process.execPath, ['--require', 'tsx/cjs', 'dev/demo/main.ts'], { cwd: PROJECT_ROOT });

  expect(stdout).toMatch(/ready to maintain 4 nodes continuously[^]*overlap: [^]*only while replacements are placed/);
  expect(stdout).toMatch(/^\[[\d:]+] node-4 script \| maintaining node-4$[^]*^demo\/monthly: done in/m);
  expect(stdout).not.toMatch(/null_resource|local-exec/);
  expect(stdout.match(/^yes {2}/gm)).toHaveLength(4);
});

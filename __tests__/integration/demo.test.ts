import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { PROJECT_ROOT } from '../../dev/toolchain';

test('the demo rolls a cluster through cdktf deploy', async () => {
  const demo = promisify(execFile)(process.execPath, ['--require', 'tsx/cjs', 'dev/demo/main.ts'], {
    cwd: PROJECT_ROOT,
  });
  const { stdout } = await demo.catch((error) => {
    throw new Error(`${error.stdout}${error.stderr}`);
  });

  expect(stdout).toMatch(/ready to maintain 4 nodes continuously[^]*overlap: [^]*only while replacements are placed/);
  expect(stdout).toMatch(/^\[[\d:]+] node-4 script \| maintaining node-4$[^]*^demo\/monthly: done in/m);
  expect(stdout).not.toMatch(/null_resource|local-exec/);
  expect(stdout.match(/^yes {2}/gm)).toHaveLength(4);
});

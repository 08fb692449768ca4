// A script that has failed never counts as one that passed, on real Nomad.
import { useCluster } from '../support/real';
import { apply, closedNodes, command, leftovers, maintenance, NAME } from '../support/runs';

const real = useCluster();
const ONE = ['node-1'];
const BROKEN = "sh -c 'echo broken; exit 7'";

async function findingsOf(manifest: object, code: number): Promise<string[]> {
  const { findings } = JSON.parse(await command(real.cluster, ['plan', manifest, '--format', 'json'], code)) as {
    findings: { severity: string; code: string }[];
  };
  return findings.filter(({ severity }) => severity === 'refusal').map((finding) => finding.code);
}

test.each(['node', 'executor'])('on the %s, a failure inside a pipe or in unless fails the node', async (runOn) => {
  const { cluster, work } = real;
  const job = { runOn, script: work.script(), unless: '! no-such-program | grep -q x' };
  expect(await apply(cluster, maintenance(ONE, job), 1)).toMatch(/unless exited with code 127/);
  expect(await closedNodes(cluster)).toEqual([]);

  const script = `yes | head -1\n${BROKEN} | tee /dev/null\n${work.script()}`;
  const next = maintenance(ONE, { runOn, script, unless: `! ${BROKEN} | grep -q x` }, { revision: '2' });
  expect(await apply(cluster, next, 1)).toMatch(/the job exited with code 7/);
  expect([work.log.runsPerNode(), await closedNodes(cluster)]).toEqual([{}, ONE]);
});

test('a syntax error in when fails the node', async () => {
  const job = { script: 'true', reboot: { command: 'false', when: 'if true; then' } };
  expect(await apply(real.cluster, maintenance(ONE, job), 1)).toMatch(/reboot.when exited with code 126/);
  expect(await closedNodes(real.cluster)).toEqual(ONE);
});

test('a command check or a hook whose first line fails has failed', async () => {
  const { cluster, work } = real;
  const job = { script: work.script() };
  const checks = [{ name: 'lag', command: `${BROKEN}\ntrue`, timeout: '1s' }];
  expect(await apply(cluster, maintenance(ONE, job, { policy: { checks } }), 1)).toMatch(/lag.*code 7/);

  const hooks = { beforeDrain: `${BROKEN}\ntrue` };
  expect(await apply(cluster, maintenance(ONE, job, { hooks }), 1)).toMatch(/beforeDrain exited with code 7/);
  expect(work.log.runsPerNode()).toEqual({});
});

test('a script that hides a failure, reboots or drains is refused until that is accepted', async () => {
  const { cluster, work } = real;
  // The branch is never taken, so that no fault of ours can reach this machine.
  const never = 'if false; then shutdown -r now; nomad node drain -self -enable; fi';
  const job = { script: `sleep 0 && sleep 0\n${never}\n${work.script()}` };
  const accept = ['hides-failure', 'script-reboots', 'script-drains'];
  const jobspec = `job "j" {
    type = "sysbatch"
    group "g" {
      task "t" {
        driver = "raw_exec"
        config {
          command = "/bin/sh"
          args    = ["-c", "${never}"]
        }
      }
    }
  }`;

  expect(await findingsOf(maintenance(ONE, job), 2)).toEqual(accept);
  expect(await findingsOf(maintenance(ONE, { jobspec }), 2)).toEqual(accept.slice(1));
  await apply(cluster, maintenance(ONE, job), 2);
  expect([work.log.runsPerNode(), await leftovers(cluster)]).toEqual([{}, []]);

  await apply(cluster, maintenance(ONE, job, { accept }));
  // As after an upgrade: the run has finished, and accepts nothing.
  await apply(cluster, maintenance(ONE, job));
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(await command(cluster, ['status', NAME])).toContain('done');
});

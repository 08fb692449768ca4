import { readdirSync } from 'node:fs';
import { SHELL_TASK } from '../../dev/workloads/tasks';
import { NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import { apply, closedNodes, command, leftovers, maintenance, NAME, QUICK } from '../support/runs';

/** A socket's path may be too long, so it is made from within its folder. */
const MAKE_SOCKET = `(cd "$NOMAD_ALLOC_DIR/data" && ${process.execPath} -e 'require("net").createServer().listen("db.sock", () => process.kill(process.pid, 9))')`;
const shell = (text: string) => ({ task: { Config: { command: '/bin/sh', args: ['-c', text] } } });

describe.each(NOMAD_VERSIONS)('a migrating disk, on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 2 });
  const deploy = (options = {}) =>
    real.work.deploy(real.work.service('db', { ...QUICK, disk: 'migrate', ...options }), ['node-1']);
  const patch = (more = {}) => maintenance(['node-1'], { script: real.work.script() }, more);

  test('is refused if it holds a socket, which Nomad cannot copy', async () => {
    const { cluster, work } = real;
    await deploy(shell(`${MAKE_SOCKET}\n${SHELL_TASK}`));

    expect(await apply(cluster, patch(), 2)).toContain('alloc/data/db.sock');
    expect([work.log.movesPerJob(), await leftovers(cluster)]).toEqual([{ db: 0 }, []]);

    await apply(cluster, patch({ accept: ['disk-left-behind:db'] }));
    expect(work.log.alive('db')).toMatchObject([{ visited: ['node-2'] }]);
  });

  test('holds its node if the copy fails, and the folder with the data is named', async () => {
    const { cluster, work } = real;
    await deploy(
      shell(`late() { ${MAKE_SOCKET}; }\n${SHELL_TASK.replace('record stopping;', 'late; record stopping;')}`),
    );

    const output = await apply(cluster, patch(), 1);

    const [folder = 'none'] = /alloc\/[0-9a-f-]{36}/.exec(output) ?? [];
    const found = readdirSync(cluster.dir, { recursive: true, encoding: 'utf8' }).filter((path) =>
      path.endsWith(`${folder}/alloc/data/visited`),
    );
    expect([found.length, work.log.runs(), await closedNodes(cluster)]).toEqual([1, [], ['node-1']]);
    await apply(cluster, patch(), 1);
    await command(cluster, ['retry', NAME]);
    await apply(cluster, patch());
  });

  test('holds its node while Nomad has yet to replace a copy that has failed', async () => {
    const { cluster, work } = real;
    await deploy({
      group: { ReschedulePolicy: { Attempts: 0, Unlimited: true, Delay: 8e9, DelayFunction: 'constant' } },
    });
    process.kill(work.log.alive('db')[0]!.pid, 'SIGKILL');
    await waitFor('it to fail', async () =>
      (await cluster.allocations()).some(({ ClientStatus }) => ClientStatus === 'failed'),
    );

    await apply(cluster, patch());

    const [heir] = work.log.alive('db');
    expect(heir).toMatchObject({ visited: ['node-1', 'node-2'] });
    expect(work.log.runs()[0]!.start).toBeGreaterThan(heir!.start);
  });
});

// What tells a person how a run goes, on real Nomad: `notify`, `logs` and `forget`.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import type { Notice } from '../../lib/report/notices';
import { spawnCli } from '../support/cli';
import { useCluster, waitFor } from '../support/real';
import { apply, command, drain, exits, maintenance, NAME, nodeNames, startApply } from '../support/runs';

const TWO = nodeNames(2);
const real = useCluster({ clients: 2 });

const posts: Notice[] = [];
const webhook = createServer((request, response) => {
  void json(request).then((body) => {
    if (request.url === '/hooks/s3cret-path') posts.push(body as Notice);
    response.writeHead(request.url === '/hooks/s3cret-path' ? 200 : 500).end();
  });
});
const urlOf = (path: string) => `http://127.0.0.1:${(webhook.address() as AddressInfo).port}${path}`;
beforeAll(() => once(webhook.listen(0, '127.0.0.1'), 'listening'));
beforeEach(() => void posts.splice(0));
afterAll(() => void webhook.close());

test('after a failure in mid-roll, the notice alone leads to the cause and to the command that goes on', async () => {
  const { cluster, work } = real;
  const mended = join(work.dir, 'mended');
  const script = `[ $MAINTENANCE_NODE_NAME = node-1 ] || [ -e ${mended} ] || {
    seq 1 50; printf '%0700d\\n' 7; echo 'E: <!channel> could not get the lock' >&2; exit 100; }`;
  const manifest = maintenance(TWO, { script }, { revision: '2026-12', notify: [{ urlEnv: 'CHAT' }] });
  const options = { env: { CHAT: urlOf('/hooks/s3cret-path') } };

  await apply(cluster, manifest, 1, options);

  expect(posts.map(({ occasion }) => occasion)).toEqual(['started', 'node-failed', 'halted']);
  expect(posts[0]?.text).toMatch(/^test-run \(revision 2026-12\): started on 2 nodes \(node-1, node-2\), by /);
  for (const { text } of posts.slice(1)) {
    expect(text).toMatch(/node-2 failed.*code 100.*could not get the lock/s);
    expect(text).toContain('`nomad-maintenance retry test-run node-2`');
    expect(text).not.toContain('<!channel>');
  }
  const [, ...words] = /`(nomad-maintenance logs [^`]+)`/.exec(posts[1]!.text)![1]!.split(' ');
  const lines = (await command(cluster, words)).trimEnd().split('\n');
  expect([lines.length, lines[0], lines[50]?.length]).toEqual([
    52,
    'node-2 script | 1',
    'node-2 script | '.length + 700,
  ]);
  expect(await command(cluster, ['logs', NAME, 'node-1'])).toContain('node-1 has no output to show');
  expect(await command(cluster, ['logs', NAME, 'node-9'], 2)).toContain('has no node named node-9');
  expect(await command(cluster, ['forget', NAME], 2)).toMatch(/it holds node-2.*release test-run/s);

  writeFileSync(mended, '');
  await command(cluster, ['retry', NAME, 'node-2']);
  await apply(cluster, manifest, 0, options);
  await apply(cluster, manifest, 0, options);
  expect(posts.slice(3).map(({ occasion }) => occasion)).toEqual(['started', 'done']);
});

test('a webhook that fails only warns, and one that is not set changes nothing', async () => {
  const { cluster } = real;
  const manifest = drain(['node-1'], { notify: [{ urlEnv: 'BROKEN' }, { urlEnv: 'CHAT', on: ['done'] }] });
  const env = { CHAT: urlOf('/hooks/s3cret-path'), BROKEN: urlOf('/hooks/s3cret-gone') };
  expect(await apply(cluster, manifest, 2, { env: { CHAT: env.CHAT } })).toContain('names BROKEN, which is not set');
  expect(await cluster.api('/v1/vars')).toEqual([]);

  const output = await apply(cluster, manifest, 0, { env });

  expect(output).toContain("the webhook in BROKEN was not told of 'done': it answered 500");
  expect([output.includes('s3cret'), posts.map(({ occasion }) => occasion)]).toEqual([false, ['done']]);
});

test('logs follows a run that goes on elsewhere, and forget waits for its end', async () => {
  const { cluster, work } = real;
  const gate = (node: string) => join(work.dir, `go-${node}`);
  const script = `echo "busy on $MAINTENANCE_NODE_NAME"; until [ -e ${gate('$MAINTENANCE_NODE_NAME')} ]; do sleep 0.2; done`;
  const manifest = maintenance(TWO, { script });
  const running = startApply(cluster, manifest);
  await running.waitForLine('busy on node-1');
  const following = spawnCli(cluster, ['logs', NAME, '--follow']);
  expect(await command(cluster, ['forget', NAME], 2)).toContain('it is under way');

  for (const node of TWO) {
    await following.waitForLine(`${node} script | busy on ${node}`);
    writeFileSync(gate(node), '');
  }

  await exits(0, running);
  expect((await exits(0, following)).match(/busy/g)).toHaveLength(2);
  await command(cluster, ['forget', NAME]);
  await waitFor('no record', async () => (await cluster.api<unknown[]>('/v1/vars')).length === 0);
  expect(await command(cluster, ['plan', manifest])).toContain('ready to maintain 2 nodes');
});

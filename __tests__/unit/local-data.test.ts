import { summarizeJob } from '../../lib/clients/job-summary';
import { settingsOf } from '../../lib/manifest/review-settings';
import { writesToNode, type Group } from '../../lib/model/cluster';
import { Fleet, manifestOf } from './planner-support';

function groupOf(group: object, task: object = {}): Group {
  return summarizeJob({ ID: 'db', TaskGroups: [{ Name: 'main', Tasks: [{ Name: 'db', ...task }], ...group }] })
    .groups[0]!;
}
const volume = (fields: object = {}) => ({ Volumes: { v: { Type: 'host', Source: 'data', ...fields } } });

test.each([
  [{ volumes: ['/srv/db:/data'] }, true],
  [{ volumes: ['/srv/db:/data:z,ro'] }, false],
  [{ volumes: ['${meta.disk}/db:/data'] }, true],
  [{ volumes: ['../../shared:/data'] }, true],
  [{ volumes: ['/etcd:/data'] }, true],
  [{ volumes: ['/tmp/../srv:/data'] }, true],
  [{ volumes: ['C:\\db:C:\\data'] }, true],
  [{ volumes: ['local/conf:/conf', '../alloc/data:/data', 'db:/db', '${NOMAD_ALLOC_DIR}/x:/x'] }, false],
  [{ volumes: ['db:/data'], volume_driver: 'local' }, true],
  [{ volumes: ['/var/run/docker.sock:/s', '/opt/a.sock:/a', '/etc/ssl:/ssl', '/var/log/db:/log'] }, false],
  [{ mount: [{ type: 'bind', source: '/srv/db', target: '/data' }] }, true],
  [{ mounts: [{ source: 'db', target: '/data' }] }, true],
  [{ mount: [{ type: 'volume', source: 'db', readonly: true }, { type: 'tmpfs' }, { type: 'volume' }] }, false],
])('a container with %j has local data: %s', (Config, expected) => {
  expect(['docker', 'podman'].map((Driver) => writesToNode(groupOf({}, { Driver, Config })))).toEqual([
    expected,
    expected,
  ]);
});

test.each([
  [{}, {}, true],
  [{ ReadOnly: true }, {}, false],
  [{}, { VolumeMounts: [{ Volume: 'v', ReadOnly: true }] }, false],
  [{ Type: 'csi' }, {}, false],
])('a volume with %j, in a task with %j, is local data: %s', (fields, task, expected) => {
  expect(writesToNode(groupOf(volume(fields), task))).toBe(expected);
});

describe('a copy with a host volume', () => {
  const has = { hostVolumes: { data: '/srv/data' } };
  const listed = { policy: { allowUnplaced: ['db'] } };
  const fleet = (other: object = has, group: object = {}) =>
    new Fleet('a b')
      .node('a', has)
      .node('b', other)
      .deploy('db', 'a', { group: groupOf({ ...volume(), ...group }) });
  const severity = (from: Fleet, input: object) =>
    from.plan(input, 'a').findings.find(({ code }) => code === 'disk-left-behind')?.severity;

  test.each([{}, { eligible: false }, { status: 'down' }, { memory: 0 }])(
    'is refused, even in allowUnplaced, if a node with %j has one of that name',
    (state) => {
      expect([{}, listed].map((input) => severity(fleet({ ...has, ...state }), input))).toEqual(['refusal', 'refusal']);
    },
  );

  test.each([
    ['lacks it', {}, {}],
    ['is in another pool', { ...has, pool: 'other' }, {}],
    ['fails a constraint', has, { Constraints: [{ LTarget: '${node.unique.id}', Operand: '=', RTarget: 'a' }] }],
  ])('waits for its node if the other %s', (_, other, group) => {
    expect(fleet(other, group).plan(listed, 'a').verdict).toBe('ready');
  });

  test.each([
    [{ accept: ['disk-left-behind'] }, 'warning'],
    [{ accept: ['disk-left-behind:default/d*'] }, 'warning'],
    [{ accept: ['disk-left-behind:web'] }, 'refusal'],
    [{ policy: { force: true } }, 'warning'],
    [{ policy: { onDeadline: 'force' } }, 'refusal'],
    [{ policy: { grace: 'forever' } }, undefined],
    [{ drain: false }, undefined],
  ])('with %j gives a %s', (input, expected) => {
    expect(severity(fleet(), input)).toBe(expected);
  });

  test('is not surged, even if the loss is accepted', () => {
    const plan = fleet().plan({ accept: ['disk-left-behind'], policy: { surge: 'all' } }, 'a');
    expect(plan.waves[0]!.moves).toMatchObject([{ method: 'gap' }]);
  });

  test('has no data in a socket', () => {
    const socket = { hostVolumes: { data: '/var/run/docker.sock' } };
    expect(fleet(socket).node('a', socket).plan({}, 'a').verdict).toBe('ready');
  });

  test('is refused for a sticky disk, which does not survive a wait', () => {
    const plan = fleet({}, { EphemeralDisk: { Sticky: true } }).plan(listed, 'a');
    expect(plan.findings[0]).toMatchObject({
      severity: 'refusal',
      remedy: expect.stringMatching(/^set migrate = true/),
    });
  });
});

describe('accept', () => {
  test.each(['no-room', 'disk-left-behind:', 'disk-left-behind: db', 'db'])('rejects %j', (entry) => {
    expect(() => manifestOf({ accept: [entry] })).toThrow(/accept\[0\].*CODE is 'disk-left-behind'/);
  });

  test('is reviewed, unless it is empty', () => {
    expect(settingsOf(manifestOf({ accept: [] }))).toEqual(settingsOf(manifestOf()));
    expect(settingsOf(manifestOf({ accept: ['disk-left-behind'] })).accept).toBe('["disk-left-behind"]');
  });
});

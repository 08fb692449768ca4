import { withoutPin, withPin } from '../../lib/clients/job-pin';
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
    'is refused, or in allowUnplaced is pinned, if a node with %j has one of that name',
    (state) => {
      expect([{}, listed].map((input) => severity(fleet({ ...has, ...state }), input))).toEqual(['refusal', undefined]);
      expect(fleet({ ...has, ...state }).plan(listed, 'a')).toMatchObject({
        codes: ['pinned', 'runs-short'],
        waves: [{ moves: [{ method: 'short' }], room: { needed: { memory: 0 } } }],
      });
    },
  );

  test.each([
    ['lacks it', {}, {}, ['pinned']],
    ['is in another pool', { ...has, pool: 'other' }, {}, ['pinned']],
    ['lacks it, and it cannot be pinned', {}, { Update: { HealthCheck: 'manual' } }, []],
    ['fails a constraint', has, { Constraints: [{ LTarget: '${node.unique.id}', Operand: '=', RTarget: 'a' }] }, []],
  ])('waits for its node if the other %s', (_, other, group, pinned) => {
    expect(fleet(other, group).plan(listed, 'a').codes).toEqual([...pinned, 'runs-short']);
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

  test.each([{ Sticky: true }, { Sticky: true, Migrate: true }])(
    'is refused for a disk with %j, which does not survive a wait',
    (EphemeralDisk) => {
      expect(
        [listed, { ...listed, accept: ['disk-left-behind'] }].map((input) =>
          severity(fleet({}, { EphemeralDisk }), input),
        ),
      ).toEqual(['refusal', 'warning']);
    },
  );

  test.each([
    ['true', {}, ['pinned', 'runs-short']],
    ['true', { accept: ['disk-left-behind'] }, ['pinned', 'runs-short']],
    ['false', listed, ['disk-left-behind', 'gap']],
  ])('with maintenance_stay %j and %j has the findings %j', (maintenance_stay, input, codes) => {
    expect(fleet(has, { Meta: { maintenance_stay } }).plan(input, 'a')).toMatchObject({ verdict: 'ready', codes });
  });

  test.each([
    ['its deployments wait for a person', fleet(has, { Update: { HealthCheck: 'manual' } }), {}],
    ['two of its copies share a node', fleet().deploy('db', 'b b', { group: groupOf({ ...volume(), Count: 3 }) }), {}],
    ['the job destroys its node', fleet({}), { job: { script: 'true', runOn: 'executor', replacedBy: { all: true } } }],
    [
      'its terms are set aside',
      fleet(has, { Meta: { maintenance_stay: 'true' } }),
      { policy: { ignoreOwners: ['db'] } },
    ],
  ])('cannot stay if %s', (_, from, input) => {
    expect(severity(from, { ...listed, ...input })).toBe('refusal');
  });
});

test('a sticky disk is refused, with migrate as the remedy', () => {
  const [finding] = new Fleet('a b')
    .deploy('db', 'a', { group: groupOf({ EphemeralDisk: { Sticky: true } }) })
    .plan({}, 'a').findings;
  expect(finding).toMatchObject({
    severity: 'refusal',
    code: 'disk-left-behind',
    remedy: expect.stringMatching(/^set migrate = true/),
  });
});

test('a migrating disk is refused if its copy would have to wait for a place', () => {
  const fleet = new Fleet('a').deploy('db', 'a', { group: groupOf({ EphemeralDisk: { Migrate: true } }) });
  expect(fleet.plan({ policy: { allowUnplaced: ['db'] } }).findings[0]).toMatchObject({
    severity: 'refusal',
    code: 'disk-left-behind',
  });
});

test("an owner's word keeps a copy on its node, though its jobspec shows no data", () => {
  const fleet = new Fleet('a b').deploy('db', 'a', { group: groupOf({ Meta: { maintenance_stay: 'true' } }) });
  expect(fleet.plan({}, 'a').codes).toEqual(['pinned', 'runs-short']);
  expect(fleet.plan({ policy: { ignoreOwners: ['db'] } }, 'a').findings[0]).toMatchObject({
    severity: 'refusal',
    code: 'disk-left-behind',
  });
});

describe('the pin', () => {
  const Update = { AutoRevert: true, ProgressDeadline: 600e9 };
  const own = { LTarget: '${meta.role}', Operand: '=', RTarget: 'db' };
  const job = {
    ID: 'db',
    TaskGroups: [
      { Name: 'a', Count: 2, Constraints: [own], Update, Tasks: [] },
      { Name: 'b', Constraints: null, Update, Tasks: [] },
    ],
  };
  const pinned = withPin(withPin(withPin(job, 'a', ['n1']), 'b', ['n3']), 'a', ['n1', 'n2']);

  test('lets no group revert it, and shows in the summary only as a pin', () => {
    expect(pinned.TaskGroups.map((group) => group.Update)).toEqual(
      Array(2).fill({ AutoRevert: false, ProgressDeadline: 0 }),
    );
    expect(summarizeJob(pinned).groups).toEqual(
      summarizeJob(job).groups.map((group, i) => ({ ...group, pinnedTo: [['n1', 'n2'], ['n3']][i] })),
    );
  });

  test('comes out whole, but for a setting that the owner has changed since', () => {
    expect(withoutPin(pinned)).toEqual(job);
    const changed = {
      ...pinned,
      TaskGroups: pinned.TaskGroups.map((group) => ({ ...group, Update: { ...group.Update, ProgressDeadline: 5 } })),
    };
    expect(withoutPin(changed).TaskGroups[0]!.Update).toEqual({ AutoRevert: true, ProgressDeadline: 5 });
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

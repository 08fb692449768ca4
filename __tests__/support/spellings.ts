// Parts of a manifest, as people type them and in their clean spelling.
export const BASE = { version: 1, kind: 'maintenance', name: 'monthly', nodes: { all: true }, job: { script: 'true' } };

const policy = (fields: object) => ({ policy: fields });
const job = (fields: object) => ({ job: { ...BASE.job, ...fields } });
const window = (fields: object) => policy({ window: { start: '22:00', end: '04:00', ...fields } });
const nodes = (fields: object) => ({ nodes: fields });
const top = (fields: object) => fields;

const CHECK = { name: 'shop', http: 'http://127.0.0.1/health' };
const HOLIDAYS = { from: '2026-12-24', to: '2026-12-26' };
const REPLACING = { runOn: 'executor' };

const TABLE: [(fields: object) => object, object, object][] = [
  [window, { days: ['Saturday', 'SUN'] }, { days: ['sat', 'sun'] }],
  [window, { days: 'SAT' }, { days: ['sat'] }],
  [window, { days: 'Sat, Sunday' }, { days: ['sat', 'sun'] }],
  [window, { days: ['Fri-Mon', 'Wed'] }, { days: ['fri', 'sat', 'sun', 'mon', 'wed'] }],
  [window, { end: '24:00' }, { end: '00:00' }],
  [window, { start: '10pm', end: '4:30 AM' }, { start: '22:00', end: '04:30' }],
  [window, { start: '22:00:00' }, { start: '22:00' }],
  [policy, { deadline: '1 hour', grace: '1h 30m' }, { deadline: '1h', grace: '1h30m' }],
  [policy, { deadline: '2 Hours and 5 mins', grace: '1.5 days' }, { deadline: '2h5m', grace: '1.5d' }],
  [
    policy,
    { deadline: '2 weeks', grace: '250 ms', waveInterval: 0 },
    { deadline: '14d', grace: '250ms', waveInterval: '0' },
  ],
  [policy, { deadline: 'None', grace: 'FOREVER' }, { deadline: 'none', grace: 'forever' }],
  [policy, { maxUnavailable: '2', canaryNodes: '0' }, { maxUnavailable: 2, canaryNodes: 0 }],
  [policy, { maxUnavailable: '25 %' }, { maxUnavailable: '25%' }],
  [policy, { maxUnavailable: 'All', topology: 'Datacenter' }, { maxUnavailable: 'all', topology: 'datacenter' }],
  [policy, { surge: 'Singletons', overlap: 'no' }, { surge: 'singletons', overlap: false }],
  [policy, { ignoreSystemJobs: 'true' }, { ignoreSystemJobs: true }],
  [
    policy,
    { ignoreSystemJobs: 'logs', neverSurge: '{a,b}/*' },
    { ignoreSystemJobs: ['logs'], neverSurge: ['{a,b}/*'] },
  ],
  [policy, { checks: CHECK, blackouts: HOLIDAYS }, { checks: [CHECK], blackouts: [HOLIDAYS] }],
  [
    nodes,
    { names: 'web-*', datacenters: 1, nodePools: [2] },
    { names: ['web-*'], datacenters: ['1'], nodePools: ['2'] },
  ],
  [nodes, { all: 'Yes', exclude: { ids: 'ab12' } }, { all: true, exclude: { ids: ['ab12'] } }],
  [nodes, { meta: { gpu: true, rack: [1, 2] } }, { meta: { gpu: 'true', rack: ['1', '2'] } }],
  [job, { reboot: true }, { reboot: {} }],
  [job, { reboot: 'yes' }, { reboot: {} }],
  [job, { reboot: false }, {}],
  [job, { env: { RETRIES: 2, DEBUG: false }, namespace: 7 }, { env: { RETRIES: '2', DEBUG: 'false' }, namespace: '7' }],
  [job, { resources: { cpu: '100 MHz', memory: '512MB' } }, { resources: { cpu: 100, memory: 512 } }],
  [job, { runOn: 'Executor', replacedBy: { nodePools: 'new' } }, { ...REPLACING, replacedBy: { nodePools: ['new'] } }],
  [top, { revision: 20261201, rerunOn: 'Revision' }, { revision: '20261201', rerunOn: 'revision' }],
  [top, { accept: 'disk-left-behind:cache' }, { accept: ['disk-left-behind:cache'] }],
  [top, { notify: { urlEnv: 'CHAT', on: 'Halted, done' } }, { notify: [{ urlEnv: 'CHAT', on: ['halted', 'done'] }] }],
];

export const SPELLINGS = TABLE.map(([place, typed, clean]) => [place(typed), place(clean)] as const);

/** Each has the field that its message names. */
export const AMBIGUOUS: [object, string][] = [
  [policy({ deadline: 90 }), 'policy.deadline'],
  [policy({ deadline: '5M' }), 'policy.deadline'],
  [policy({ deadline: '1 month' }), 'policy.deadline'],
  [policy({ deadline: '1,5 hours' }), 'policy.deadline'],
  [policy({ deadline: '1h 30' }), 'policy.deadline'],
  [policy({ neverSurge: 'all' }), 'policy.neverSurge'],
  [policy({ allowUnplaced: true }), 'policy.allowUnplaced'],
  [policy({ rebalance: 1 }), 'policy.rebalance'],
  [window({ start: '24:00' }), 'policy.window.start'],
  [window({ start: '12am' }), 'policy.window.start'],
  [window({ start: 22 }), 'policy.window.start'],
  [window({ days: ['s'] }), 'policy.window.days[0]'],
  [window({ days: [6] }), 'policy.window.days[0]'],
  [nodes({ all: true, exclude: { names: 'db-1, db-2' } }), 'nodes.exclude.names'],
  [nodes({ all: true, exclude: { names: 'db-1 db-2' } }), 'nodes.exclude.names'],
  [nodes({ all: true, exclude: { names: 'db-{1,2},web-{1,2}' } }), 'nodes.exclude.names'],
  [nodes({ all: true, exclude: null }), 'nodes.exclude'],
  [job({ verify: false }), 'job.verify'],
  [job({ reboot: 'if needed' }), 'job.reboot'],
  [job({ resources: { memory: '1GB' } }), 'job.resources.memory'],
  [{ revision: true }, 'revision'],
];

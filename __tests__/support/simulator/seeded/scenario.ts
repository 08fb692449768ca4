// Everything that a seed decides: a cluster, a run, and what goes wrong.
import fc from 'fast-check';
import { OTHER_VERSIONS } from '../nomad/versions';

const int = (min: number, max: number) => fc.integer({ min, max });
/** `usual` comes up `weight` times as often as each of the others, and is what a failure shrinks to. */
const mostly = <const T>(usual: T, weight: number, ...others: T[]) =>
  fc.constantFrom(...Array<T>(weight).fill(usual), ...others);
const sometimes = (oneIn: number) => mostly(false, oneIn - 1, true);
const upTo = <T>(maxLength: number, item: fc.Arbitrary<T>, noneWeight = 1) =>
  fc.oneof({ arbitrary: fc.constant<T[]>([]), weight: noneWeight }, fc.array(item, { minLength: 1, maxLength }));
const rarely = <T>(oneIn: number, item: fc.Arbitrary<T>) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, item);

const node = fc.record({
  rack: int(1, 2),
  memory: mostly(4096, 4, 1200),
  rebootSeconds: mostly(10, 1, 45),
  drainsOnShutdown: sometimes(12),
  volatile: sometimes(8),
});

const service = fc.record({
  count: int(1, 3),
  maxParallel: mostly(1, 3, 2),
  memory: mostly(100, 3, 400),
  check: mostly('none', 1, 'nomad', 'consul'),
  startDelay: int(0, 4),
  stopDelay: mostly(0, 2, 3),
  minHealthyTime: int(1, 3),
  kind: mostly('plain', 6, 'distinct', 'disk', 'volume', 'two groups', 'own canary'),
  /** What binds it to other groups and jobs. */
  binds: mostly('nothing', 16, 'port', 'groups apart', 'one a rack', 'unjudged group'),
  /** How the run finds it. */
  found: mostly('well', 24, 'short', 'stale verdict', 'waits', 'paused', 'failed'),
});

const policy = fc.record({
  maxUnavailable: fc.constantFrom<number | string>(1, 2, 2, 3, '50%'),
  strategy: fc.constantFrom('waves', 'continuous'),
  overlap: fc.boolean(),
  cordon: fc.constantFrom('auto', 'wave', 'group', 'brief', 'brief'),
  surge: fc.constantFrom('none', 'singletons', 'all'),
  canaryNodes: mostly(0, 4, 1),
  topology: mostly<string | undefined>(undefined, 4, 'meta.rack'),
  grace: mostly('0s', 5, '20s'),
  waveInterval: mostly('0s', 5, '10s'),
  maxDuration: mostly<string | undefined>(undefined, 9, '40s'),
  onDeadline: mostly('halt', 7, 'force'),
  ignoreSystemJobs: mostly<boolean | string[]>(false, 4, true, ['log*']),
  consulMaintenance: fc.boolean(),
  toleratesFailure: sometimes(3),
});

/** Faults are tied to the number of writes so far, so that they fall where the executor is busy. */
const moment = fc.oneof(int(1, 40), int(5, 60), int(10, 120));
const target = int(0, 11);

const executorFault = (at: fc.Arbitrary<number>) =>
  fc.record({
    at,
    kind: mostly('kill before', 2, 'kill after', 'kill after', 'kill later', 'cancel', 'freeze'),
    seconds: int(0, 45),
  });

const networkFault = (at: fc.Arbitrary<number>) =>
  fc.record({
    at,
    kind: fc.constantFrom(
      ...([
        'lost answer',
        'lost answer',
        'lost request',
        'stall',
        'stalled answer',
        'slow',
        '429',
        '504',
        '504 applied',
      ] as const),
      ...(['no leader', 'stream reset', 'stream silent', 'stream replay'] as const),
    ),
    seconds: int(0, 12),
  });

const edit = fc.record({
  at: moment,
  kind: fc.constantFrom(
    'cordon',
    'drain',
    'maintenance',
    'redeploy',
    'redeploy',
    'purge job',
    'scale',
    'sicken',
    'update system job',
    'collect',
    'join',
    'reopen',
  ),
  target,
  seconds: int(5, 90),
});

const hostFault = fc.record({
  at: moment,
  kind: fc.constantFrom('restart agent', 'power cut'),
  target,
  seconds: int(2, 60),
});

/** Somebody else acts on the main run. */
const meddler = fc.record({ at: moment, kind: fc.constantFrom('same', 'abort') });

/** Another run. It starts early, so that the main one is still under way. */
const rival = fc.record({
  at: fc.oneof(int(1, 6), int(1, 25), int(5, 50)),
  kind: mostly('maintenance', 3, 'drain', 'drain now', 'beside the work'),
  targets: fc.array(target, { minLength: 1, maxLength: 3 }),
  /** It keeps to the spares, and so shares only services and room with the main run. */
  apart: sometimes(4),
  prepare: sometimes(4),
  seconds: mostly(2, 2, 15),
  policy: fc.oneof(
    fc.constant(undefined),
    fc.record(
      {
        maxUnavailable: fc.constantFrom<number | string>(2, 2, 3, 'all'),
        strategy: fc.constantFrom('waves', 'continuous'),
        overlap: fc.boolean(),
        cordon: fc.constantFrom('wave', 'group', 'brief'),
        surge: fc.constantFrom('none', 'singletons', 'all'),
        allowUnplaced: fc.constantFrom(['app-0'], ['app-*']),
      },
      { requiredKeys: [], noNullPrototype: true },
    ),
  ),
  /** At one of its own writes. */
  killed: rarely(4, fc.record({ at: int(1, 25), applies: fc.boolean(), restarts: fc.boolean() })),
});

/** Some minutes in which no node may start. */
const closing = fc.record({
  by: fc.constantFrom('window', 'windows', 'blackouts', 'blackouts in a window'),
  timeZone: fc.constantFrom('UTC', 'America/New_York', 'Asia/Kathmandu', 'Pacific/Fiji', 'Pacific/Auckland'),
  /** From the start of the run. */
  afterSeconds: fc.oneof(fc.constant(0), int(1, 15), int(1, 40), int(10, 150)),
  minutes: int(1, 8),
});

/** It makes four writes for each node, and its faults are tied to those. */
const execMoment = fc.oneof(int(1, 4), int(1, 12));

const execCall = fc.record({
  at: fc.oneof(int(1, 12), moment),
  targets: fc.array(target, { minLength: 1, maxLength: 5 }),
  parallel: mostly(10, 1, 1, 2),
  command: mostly('sleep 2', 3, 'true', 'sleep 20', 'exit 3', 'sleep 600'),
  executorFaults: upTo(1, executorFault(execMoment)),
  networkFaults: upTo(3, networkFault(execMoment)),
});

/** A service with data, or with an owner who states terms, or both. */
const stateful = fc.record({
  data: mostly('volume', 4, 'bind mount', 'migrate', 'migrate', 'sticky', 'none', 'none'),
  form: mostly('single', 2, 'one group', 'one group', 'set of groups', 'set of jobs'),
  /** What has been said about its data. */
  word: mostly('owner stays', 4, 'allowUnplaced', 'allowUnplaced', 'accept', 'owner accepts', 'nothing'),
  /** Other nodes have a volume of the same name. */
  everywhere: mostly(true, 3, false),
  /** It has `auto_revert`, and a `progress_deadline` that a reboot outlasts. */
  reverts: fc.boolean(),
  reschedules: sometimes(3),
  found: mostly('well', 8, 'a member dead', 'a socket'),
  mayStop: mostly('none', 3, 'agrees', 'not yet', 'thinks again', 'hangs at first'),
  beforeStop: mostly('none', 3, 'passes', 'passes', 'slow', 'fails at first'),
  /** In minutes. */
  window: rarely(5, fc.record({ closesAfter: int(0, 2), minutes: int(1, 5) })),
  systemJobHasTerms: fc.boolean(),
  ignored: sometimes(10),
  events: upTo(
    2,
    fc.record({
      /** It follows the stop of that many copies. */
      afterStops: mostly(1, 2, 2, 3),
      afterMs: fc.oneof(int(0, 3000), int(0, 30_000)),
      kind: fc.constantFrom('deploy', 'deploy the same', 'scale', 'collect', 'crash', 'socket', 'power cut', 'join'),
      seconds: int(2, 60),
    }),
  ),
});

export const scenarios = fc.record({
  version: mostly<string>('1.11.3', 3, '1.6.3', ...OTHER_VERSIONS),
  consul: fc.boolean(),
  smallPages: sometimes(5),
  /** The scheduler, the clients and the event stream lag by up to seconds. */
  sluggish: sometimes(4),
  /** The share of all requests, reads too, that fail at random. */
  flakiness: mostly(0, 6, 0.02, 0.1),
  quirks: fc.record({
    forgetsSystemJobs: sometimes(8),
    updateSpoilsHealth: sometimes(4),
    shutdownSignalsTasks: sometimes(3),
  }),
  workers: fc.array(node, { minLength: 2, maxLength: 5 }),
  /** Further workers, with a budget to match: so many in flight share their requests, and keep a brief cordon. */
  crowd: mostly(0, 39, 24, 60),
  spares: mostly(2, 2, 1, 1, 0),
  services: fc.array(service, { minLength: 1, maxLength: 4 }),
  systemJob: sometimes(2),
  systemJobFound: mostly('well', 12, 'waits', 'paused', 'failed'),
  docker: sometimes(4),
  /** How many of the workers are servers too, and whether the executor talks to the first. */
  servers: mostly(0, 9, 1, 3, 3),
  talksToWorker: fc.boolean(),
  batchSeconds: mostly(0, 4, 25),
  kind: mostly('maintenance', 3, 'drain'),
  policy,
  /** The policy leaves the pace and the manner of moving to the defaults. */
  plain: sometimes(3),
  job: fc.record({
    form: mostly('script', 6, 'jobspec', 'restarts agent', 'schedules reboot'),
    seconds: int(1, 6),
    reboot: sometimes(4),
    verify: sometimes(4),
  }),
  hooks: sometimes(5),
  failing: upTo(2, fc.record({ target, how: fc.constantFrom('exit', 'verify', 'reboots', 'overruns') }), 5),
  badPatch: upTo(
    2,
    fc.record({
      target,
      breaks: fc.constantFrom('docker', 'system-jobs', 'system-jobs', 'power', 'services'),
      seconds: mostly(0, 1, 1, 3, 8, 20),
    }),
    7,
  ),
  executorFaults: fc.array(executorFault(moment), { maxLength: 3 }),
  networkFaults: upTo(5, networkFault(moment)),
  edits: upTo(3, edit),
  hostFaults: upTo(2, hostFault, 4),
  meddlers: upTo(1, meddler, 6),
  rivals: upTo(2, rival),
  ending: mostly('resume', 3, 'abort'),
  cycle: fc.record({
    /** `unless` spares the workers whose number is a multiple of this. */
    sparesEvery: mostly(0, 10, 1, 2, 3),
    prepare: sometimes(6),
    where: mostly('drained node', 12, 'beside the work', 'executor', 'executor', 'replaced'),
    /** Each process of the executor has a machine of its own. */
    roams: sometimes(4),
    approval: mostly('none', 10, 'canary', 'wave'),
    rebalance: mostly<boolean | undefined>(false, 3, undefined, true),
    gates: upTo(2, fc.record({ at: moment, kind: fc.constantFrom('alert', 'pause'), seconds: int(5, 100) }), 5),
    closing: rarely(6, closing),
    exec: rarely(5, execCall),
  }),
  stateful: rarely(3, stateful),
});

export type Scenario = typeof scenarios extends fc.Arbitrary<infer T> ? T : never;

export const scenarioOf = (seed: number): Scenario => fc.sample(scenarios, { seed, numRuns: 1, unbiased: true })[0]!;

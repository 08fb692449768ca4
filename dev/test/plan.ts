// Which tests `npm test` runs, and in what order all of them run. A file that is not named here is in `test:all`.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { NOMAD_TESTED_VERSIONS, PROJECT_ROOT } from '../toolchain';

/** `quick` and `rest` share no test, and together they are `all`. */
export type Suite = 'quick' | 'rest' | 'all';

/** One process of jest. Files are named from `__tests__/`, without `.test.ts`. */
export interface Batch {
  readonly files: readonly string[];
  /** For `--testNamePattern`. @default every test */
  readonly pattern?: string;
  /** Parts of titles. Each must match a test that ran, so that a renamed test cannot slip out of `npm test`. */
  readonly titles?: readonly string[];
}

export interface TestPlan {
  /** They start real programs, and often wait for them. */
  readonly real: readonly Batch[];
  readonly computing: readonly Batch[];
  readonly longComputing: readonly Batch[];
  readonly host: readonly Batch[];
}

/** The versions to run on. NOMAD_TEST_VERSION chooses others, separated by commas. */
export const NOMAD_VERSIONS = process.env.NOMAD_TEST_VERSION?.split(',') ?? NOMAD_TESTED_VERSIONS;

/** Each main job through the real programs, on the first version of Nomad. */
const QUICK_REAL: Readonly<Record<string, readonly string[]>> = {
  'integration/cdktf': ['cdktf diff shows the run', 'a failed script holds its node', 'a NodeDrain holds its nodes'],
  'integration/modules': ['with terraform maintenance previews'],
  'integration/recovery': ['the same command runs everything once'],
  'integration/reboot': ['a reboot may outlast the heartbeat', 'Terraform reboots'],
  'integration/roll': ['the script runs once on each node'],
  'integration/surge': ['a singleton answers throughout'],
  'integration/drain-command': ['returns only after a slow replacement serves'],
  'integration/plans': ['each selector chooses its nodes', 'are each refused with nothing changed'],
};

const QUICK_SIMULATIONS = [
  ...['brief', 'consul', 'continuous', 'edges', 'moving-work', 'no-worse', 'on-executor', 'overlap', 'own-harm'],
  ...['monitor', 'plan-holds', 'policy', 'rebalance', 'sabotage', 'surge'],
].map((name) => `simulation/${name}`);

const LONG_SIMULATIONS = ['simulation/upgrade', 'simulation/seeds', 'simulation/undo', 'simulation/load'];

/** They start first, so that none is left to run alone at the end. The others follow by size. */
const SLOWEST = [
  'untidy',
  'roll',
  'staying',
  'etcd',
  'contract',
  'controller',
  'tutorial',
  'cdktf',
  'terraform',
  'moving',
  'reboot',
  'recovery',
  'package',
  'modules',
  'cdktn',
].map((name) => `integration/${name}`);

export const pathOf = (file: string): string => join(PROJECT_ROOT, '__tests__', `${file}.test.ts`);

export function planTests(all: readonly string[], suite: Suite): TestPlan {
  const [gone] = [...Object.keys(QUICK_REAL), ...QUICK_SIMULATIONS].filter((file) => !all.includes(file));
  if (gone) throw new Error(`dev/test/plan.ts names ${gone}, which is not a test file. Correct the name there.`);

  const isComputing = (file: string): boolean => /^(unit|simulation)\//.test(file);
  const isHost = (file: string): boolean => file.startsWith('host/');
  const files = slowestFirst(all);
  const whole = files.filter((file) => {
    const quick = file.startsWith('unit/') || QUICK_SIMULATIONS.includes(file);
    return suite === 'all' || quick === (suite === 'quick');
  });
  const short = whole.filter((file) => isComputing(file) && !LONG_SIMULATIONS.includes(file));
  const ofProject = (name: string): Batch => ({ files: short.filter((file) => file.startsWith(`${name}/`)) });
  const alone = (file: string): Batch => ({ files: [file] });
  return {
    real: files.filter((file) => !isComputing(file) && !isHost(file)).flatMap((file) => realBatch(file, suite) ?? []),
    computing: ['unit', 'simulation'].map(ofProject).filter((batch) => batch.files.length > 0),
    longComputing: LONG_SIMULATIONS.filter((file) => whole.includes(file)).map(alone),
    host: whole.filter(isHost).map(alone),
  };
}

function realBatch(file: string, suite: Suite): Batch | undefined {
  const titles = QUICK_REAL[file];
  if (!titles || suite === 'all') return suite === 'quick' ? undefined : { files: [file] };
  const escaped = (text: string): string => text.replace(/[^\w ]/g, '\\$&');
  const onFirstVersion = NOMAD_VERSIONS.slice(1).map((version) => `(?!.*Nomad ${escaped(version)})`);
  const quick = `${onFirstVersion.join('')}.*(${titles.map(escaped).join('|')})`;
  return suite === 'quick'
    ? { files: [file], pattern: `^${quick}`, titles }
    : { files: [file], pattern: `^(?!${quick})` };
}

function slowestFirst(files: readonly string[]): string[] {
  const others = files.filter((file) => !SLOWEST.includes(file));
  const size = (file: string): number => statSync(pathOf(file)).size;
  return [...SLOWEST.filter((file) => files.includes(file)), ...others.sort((a, b) => size(b) - size(a))];
}

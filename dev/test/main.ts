// Runs the quick tests, the rest with --rest, or both with --all. Any other arguments go to jest.
import { promtool } from '../toolchain/promtool';
import { type FileResult, jest, listTestFiles } from './jest';
import { type Batch, NOMAD_VERSIONS, pathOf, planTests, type Suite } from './plan';
import { type NodeOptions, runNode } from './process';
import { toolchain } from '../toolchain';
import { cdktn } from '../toolchain/cdktn';
import { terraformEnv } from '../toolchain/terraform';

/** Each takes about two thirds of a core. The computing tests have the fourth share of the ports. */
const REAL_LANES = [1, 2, 3];
const COMPUTING: NodeOptions = { lane: 4, niceness: 10 };
/** Short of processor time, Nomad in the guest gives up on starting its tasks. So these get only what it leaves. */
const BESIDE_HOST: NodeOptions = { lane: 4, niceness: 19 };

const results: FileResult[] = [];
const failures: string[] = [];

/** First, so that no download counts against a test's time limit. */
function installTools(suite: Suite): void {
  for (const version of suite === 'quick' ? NOMAD_VERSIONS.slice(0, 1) : NOMAD_VERSIONS) toolchain.nomad(version);
  for (const program of ['consul', 'actionlint'] as const) toolchain.program(program);
  terraformEnv('terraform');
  if (suite === 'quick') return;
  for (const program of ['prometheus', 'ansible-playbook', 'etcd', 'redis-server'] as const) toolchain.program(program);
  terraformEnv('tofu');
  cdktn();
  promtool();
}

const seconds = (ms: number): string => `${(ms / 1000).toFixed(0).padStart(5)} s`;

async function timed(what: string, work: () => unknown): Promise<void> {
  const start = performance.now();
  await work();
  console.log(`TIME ${seconds(performance.now() - start)}  ${what}`);
}

async function runBatch({ files, pattern, titles = [] }: Batch, options: NodeOptions): Promise<void> {
  const filter = pattern ? ['--testNamePattern', pattern] : [];
  const args = ['--forceExit', '--verbose=false', ...filter, '--runTestsByPath', ...files.map(pathOf)];
  const { ok, output, files: ran } = await jest(args, options);
  results.push(...ran);
  if (!ok) console.log(output);
  for (const { file, ms, broken, passed, failed } of ran) {
    console.log(
      `${broken ? 'FAIL' : 'PASS'} ${seconds(ms)}  ${file} (${passed.length} of ${passed.length + failed.length})`,
    );
    if (broken) failures.push(...(failed.length > 0 ? failed : ['it could not run']).map((name) => `${file}: ${name}`));
  }
  if (!ok && !ran.some(({ broken }) => broken)) failures.push(`${files.join(', ')}: jest failed`);
  const names = ran.flatMap(({ passed, failed }) => [...passed, ...failed]);
  for (const title of ok ? titles.filter((each) => !names.some((name) => name.includes(each))) : []) {
    failures.push(`${files.join(', ')} has no test "${title}"; correct the title in dev/test/plan.ts`);
  }
}

/** Each lane takes the next batch when its last has ended. */
async function inLanes(what: string, batches: readonly Batch[], lanes: readonly NodeOptions[]): Promise<void> {
  const queue = batches.values();
  const work = async (options: NodeOptions): Promise<void> => {
    for (const batch of queue) await runBatch(batch, options);
  };
  if (batches.length > 0) await timed(what, () => Promise.all(lanes.map(work)));
}

async function buildImage(): Promise<void> {
  const { ok, output } = await runNode(['--require', 'tsx/cjs', 'dev/host/build.ts'], { niceness: 10 });
  if (ok) return;
  console.log(output);
  failures.push("the emulated host's image could not be built");
}

async function runSuite(suite: Suite): Promise<void> {
  const { real, computing, longComputing, host } = planTests(listTestFiles(), suite);
  await timed('installing the programs', () => installTools(suite));
  await Promise.all([
    inLanes(
      'the tests with real programs',
      real,
      REAL_LANES.map((lane) => ({ lane })),
    ),
    inLanes('the unit and simulation tests, beside the real ones', computing, [COMPUTING]),
    host.length > 0 && timed("building the emulated host's image, beside the real tests", buildImage),
  ]);
  await Promise.all([
    inLanes('the tests on the emulated host', host, [{ lane: 1 }]),
    inLanes('the long simulations, beside the emulated host', longComputing, [BESIDE_HOST]),
  ]);
}

async function runChosen(args: readonly string[]): Promise<void> {
  installTools('all');
  const { ok, files } = await jest(args, { shown: true });
  results.push(...files);
  if (!ok) failures.push(`jest ${args.join(' ')}`);
}

async function main(args: readonly string[]): Promise<void> {
  const flagged = (['all', 'rest'] as const).find((suite) => args.includes(`--${suite}`));
  if (flagged && args.length > 1)
    throw new Error(`--${flagged} takes no other arguments. To choose tests, run: npm test -- ARGUMENTS`);
  await timed('in all', () => (flagged || args.length === 0 ? runSuite(flagged ?? 'quick') : runChosen(args)));
  for (const failure of failures) console.log(`FAILED ${failure}`);
  const total = (kind: 'passed' | 'failed'): number => results.flatMap((result) => result[kind]).length;
  console.log(`${total('passed')} passed, ${total('failed')} failed`);
}

main(process.argv.slice(2)).then(
  () => (process.exitCode = failures.length === 0 ? 0 : 1),
  (error: unknown) => {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  },
);

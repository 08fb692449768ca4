import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { scriptFindings } from '../../lib/planner/script-findings';
import { codeBlocks, read, synthesize } from '../support/examples';

/** Around a block of the docs that is not a whole program. Its `this` is the stack. */
const asProgram = (block: string) => `
import * as cdktf from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeDrain, NodeGroup, NomadCluster } from 'cdktf-nomad-maintenance';
const app = new cdktf.App();
const stack = new cdktf.TerraformStack(app, 'docs');
(function (this: cdktf.TerraformStack) {
${block}
}).call(stack);
app.synth();
`;

const stacks = ['main.ts', ...readdirSync(join(PROJECT_ROOT, 'examples/stacks')).map((f) => `examples/stacks/${f}`)];
const PAGES = ['README.md', 'docs/constructs.md', 'docs/terraform.md'];
const blocks = PAGES.flatMap((page) =>
  codeBlocks(page).map((block, i) => ({
    page,
    name: `${page}, block ${i + 1}`,
    source: /^import /m.test(block) ? block : asProgram(block),
  })),
);

let outdir: string;
beforeEach(() => {
  outdir = mkdtempSync(join(tmpdir(), 'examples-'));
});
afterEach(() => {
  rmSync(outdir, { recursive: true });
});

const runsOf = (source: string) => synthesize(source, outdir);

test('every apt-get upgrade or install that we print answers the question about an edited configuration file', () => {
  const files = [...PAGES, 'docs/cli.md', 'examples/manifests/patch.yaml', ...stacks];
  const lines = files.flatMap((file) => read(file).match(/apt-get .*\b(upgrade|install)\b.*/g) ?? []);
  expect(lines.length).toBeGreaterThan(3);
  expect(lines.filter((line) => !line.includes('--force-confold'))).toEqual([]);
});

/** A run whose manifest waits for Terraform's values has none yet. */
const aboutScripts = (runs: ReturnType<typeof runsOf>) =>
  runs.flatMap(({ manifest }) => (manifest ? scriptFindings({ manifest, adhoc: false }) : []));

test.each(stacks)('%s synthesizes a run, with no fault in its scripts', (file) => {
  const runs = runsOf(read(file));
  expect([runs.length, aboutScripts(runs)]).toEqual([1, []]);
});

test('main.ts selects only the nodes of the demo', () => {
  const [run] = runsOf(read('main.ts'));
  expect(run!.manifest!.nodes).toEqual({ meta: { demo: 'nomad-maintenance' }, allowEmpty: false });
});

test.each(blocks)('$name synthesizes each of its runs', ({ source }) => {
  const runs = runsOf(source);
  expect(runs).toHaveLength(source.match(/new (Maintenance|NodeDrain)\(/g)?.length ?? 0);
  expect(aboutScripts(runs)).toEqual([]);
});

test('the code in the docs compiles', () => {
  expect(new Set(blocks.map(({ page }) => page))).toEqual(new Set(PAGES));
  const files = new Map(blocks.map(({ source }, i) => [join(PROJECT_ROOT, `block-${i}.ts`), source]));
  const { options } = ts.parseJsonConfigFileContent(JSON.parse(read('tsconfig.json')), ts.sys, PROJECT_ROOT);
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => files.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...files.keys()], options, host);
  const faults = [...files.keys()].flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)));
  expect(ts.formatDiagnostics(faults, host)).toBe('');
});

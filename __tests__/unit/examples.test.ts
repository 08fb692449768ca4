import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { manifestsIn } from '../../lib/cli/terraform/outdir';

const read = (path: string) => readFileSync(join(PROJECT_ROOT, path), 'utf8');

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
  [...read(page).matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, block = ''], i) => ({
    page,
    name: `${page}, block ${i + 1}`,
    source: /^import /m.test(block) ? block : asProgram(block),
  })),
);

let outdir: string;
beforeEach(() => {
  outdir = mkdtempSync(join(tmpdir(), 'examples-'));
  process.env.CDKTF_OUTDIR = outdir;
});
afterEach(() => {
  delete process.env.CDKTF_OUTDIR;
  rmSync(outdir, { recursive: true });
});

function runsOf(source: string) {
  const { outputText } = ts.transpileModule(source, { compilerOptions: { module: ts.ModuleKind.CommonJS } });
  new Function('require', 'exports', outputText)(require, {});
  return manifestsIn(outdir);
}

test.each(stacks)('%s synthesizes a run', (file) => {
  expect(runsOf(read(file))).toHaveLength(1);
});

test('main.ts selects only the nodes of the demo', () => {
  const [run] = runsOf(read('main.ts'));
  expect(run!.manifest!.nodes).toEqual({ meta: { demo: 'nomad-maintenance' }, allowEmpty: false });
});

test.each(blocks)('$name synthesizes each of its runs', ({ source }) => {
  expect(runsOf(source)).toHaveLength(source.match(/new (Maintenance|NodeDrain)\(/g)?.length ?? 0);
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

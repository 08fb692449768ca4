// `npm run bench`: progress goes to stderr, and one table to stdout.
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { DEFAULT_NOMAD_VERSION } from '../toolchain';
import { CASES } from './cases';
import { controllerRows } from './controller';
import { estimateRows } from './estimate';
import { METHODS } from './methods';
import { poolRows } from './pools';
import { realRows } from './real';
import { POLICIES, simulatedRows } from './simulated';
import { startUpRows } from './start-up';
import { markdownTable, type Row } from './table';

const USAGE = `usage: npm run bench -- [--only start-up|real|estimate|pools|simulated|controller]...
  real:      [--runs N] [--case ${Object.keys(CASES).join('|')}]... [--method ${Object.keys(METHODS).join('|')}]...
  estimate:  [--runs N] [--case ${Object.keys(CASES).join('|')}]...
  pools:     [--runs N] [--case ${Object.keys(CASES).join('|')}]...
  simulated: [--nodes N]... [--policy ${Object.keys(POLICIES).join('|')}]...`;

/** Without names, all. */
function pick<T>(from: Readonly<Record<string, T>>, names = Object.keys(from)): T[] {
  return names.map((name) => {
    if (!Object.hasOwn(from, name)) throw new Error(`${name} is not known\n${USAGE}`);
    return from[name] as T;
  });
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      only: { type: 'string', multiple: true },
      runs: { type: 'string', default: '3' },
      case: { type: 'string', multiple: true },
      method: { type: 'string', multiple: true },
      nodes: { type: 'string', multiple: true, default: ['1000', '10000'] },
      policy: { type: 'string', multiple: true },
    },
  });
  const [runs = 0, ...sizes] = [values.runs, ...values.nodes].map(Number);
  if (![runs, ...sizes].every((n) => n > 0)) throw new Error(USAGE);
  const cases = pick(CASES, values.case);
  const methods = values.method && pick(METHODS, values.method);
  const policies = pick(POLICIES, values.policy);
  const parts: Record<string, () => Row[] | Promise<Row[]>> = {
    'start-up': startUpRows,
    real: () => realRows(runs, cases, methods),
    estimate: () => estimateRows(runs, cases),
    pools: () => poolRows(runs, pick(CASES, values.case ?? ['10s'])),
    simulated: () => simulatedRows(sizes, policies),
    controller: controllerRows,
  };

  const rows: Row[] = [];
  for (const part of pick(parts, values.only)) rows.push(...(await part()));
  const machine = `${cpus().length} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GB`;
  console.log(`${machine}, Node ${process.versions.node}, Nomad ${DEFAULT_NOMAD_VERSION}; median (range)\n`);
  console.log(markdownTable(rows));
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
});

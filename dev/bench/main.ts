// `npm run bench`: progress goes to stderr, and one table to stdout.
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { DEFAULT_NOMAD_VERSION } from '../toolchain';
import { CASES } from './cases';
import { controllerRows } from './controller';
import { realRows } from './real';
import { simulatedRows } from './simulated';
import { startUpRows } from './start-up';
import { markdownTable, type Row } from './table';

const USAGE =
  'usage: npm run bench -- [--only start-up|real|simulated|controller]... [--runs N] [--case 1s|10s|uneven]... [--nodes N]...';

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      only: { type: 'string', multiple: true },
      runs: { type: 'string', default: '3' },
      case: { type: 'string', multiple: true, default: Object.keys(CASES) },
      nodes: { type: 'string', multiple: true, default: ['1000', '10000'] },
    },
  });
  const [runs = 0, ...sizes] = [values.runs, ...values.nodes].map(Number);
  const cases = values.case.flatMap((name) => CASES[name] ?? []);
  const parts: Record<string, () => Row[] | Promise<Row[]>> = {
    'start-up': startUpRows,
    real: () => realRows(runs, cases),
    simulated: () => simulatedRows(sizes),
    controller: controllerRows,
  };
  const chosen = (values.only ?? Object.keys(parts)).map((name) => parts[name]);
  const known = !chosen.includes(undefined) && cases.length === values.case.length;
  if (!known || ![runs, ...sizes].every((n) => n > 0)) throw new Error(USAGE);

  const rows: Row[] = [];
  for (const part of chosen) rows.push(...((await part?.()) ?? []));
  const machine = `${cpus().length} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GB`;
  console.log(`${machine}, Node ${process.versions.node}, Nomad ${DEFAULT_NOMAD_VERSION}; median (range)\n`);
  console.log(markdownTable(rows));
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
});

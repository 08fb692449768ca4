// The entry point. It loads only what the command in hand needs, so that --help is quick.
import { EXIT_CODES } from '../model/events';

/** The bundler fills it in. */
declare const PACKAGE_VERSION: string;

async function run(args: string[]): Promise<number> {
  if (args[0] === 'terraform') return (await import('./terraform/index.js')).runTerraformHook(args.slice(1));
  if (args[0] === 'complete') return (await import('./complete.js')).complete(args.slice(2));
  return (await import('./program.js')).runProgram(PACKAGE_VERSION, args);
}

async function report(error: unknown): Promise<number> {
  const [{ createOutput }, { Problem }] = await Promise.all([import('./output.js'), import('../model/finding.js')]);
  createOutput().problem(error);
  return error instanceof Problem ? EXIT_CODES.refused : EXIT_CODES.halted;
}

async function main(): Promise<void> {
  let outputLost = false;
  const streams = [process.stdout, process.stderr];
  for (const stream of streams) {
    // A reader that has gone, as with `| head` or a closed terminal, must not end a run halfway.
    stream.on('error', ({ code }: NodeJS.ErrnoException) => (outputLost ||= code === 'ENOSPC'));
  }
  const code = await run(process.argv.slice(2)).catch(report);
  await Promise.all(streams.map((stream) => new Promise((flushed) => stream.write('', flushed))));
  process.exit(code === EXIT_CODES.done && outputLost ? EXIT_CODES.halted : code);
}

void main();

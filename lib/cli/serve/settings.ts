// From the arguments of `serve` to what the controller is given.
import { isDeepStrictEqual } from 'node:util';
import { fromSource, type Assignment } from '../../controller/assignment';
import { variableName } from '../../manifest/values';
import type { Allowances } from '../../model/controller';
import { badInput } from '../../model/finding';
import { validateFlags } from '../flag-values';
import { runsOfSource, unresolvedIn } from '../sources';

export interface AllowOptions {
  readonly allowLocalCommands?: boolean;
  readonly allowEnv?: readonly string[];
  readonly allowAddress?: readonly string[];
}

export function allowancesOf({
  allowLocalCommands = false,
  allowEnv = [],
  allowAddress = [],
}: AllowOptions): Allowances {
  const env = allowEnv.map((name) => validateFlags(variableName('secret'), name, () => '--allow-env'));
  const unset = env.find((name) => !process.env[name]);
  if (unset)
    throw badInput('--allow-env', `--allow-env names ${unset}, which is not set`, `set ${unset}, or leave it out`);
  return { localCommands: allowLocalCommands, env, addresses: allowAddress.map(originOf) };
}

function originOf(address: string): string {
  const url = URL.parse(address);
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  const message = '--allow-address must be a scheme, a host and perhaps a port, and allows every path there';
  throw badInput('--allow-address', message, 'such as https://prometheus.example.com:9090');
}

export function readSources(sources: readonly string[]): Assignment[] {
  const assignments = sources
    .flatMap((source) => runsOfSource(source))
    .map((entry) => {
      if (entry.manifest) return fromSource(entry.manifest, entry.baseDir);
      throw badInput(entry.name, `${entry.name} ${unresolvedIn(entry)}`, "deploy it with runBy: 'controller'");
    });
  for (const each of assignments) {
    const { name, manifest } = each;
    if (assignments.some((other) => other !== each && other.name === name))
      throw badInput(name, `two sources have a run named ${name}`, 'rename one, or leave it out');
    if (!isDeepStrictEqual(manifest.cluster, assignments[0]?.manifest.cluster)) {
      const message = `${name} and ${assignments[0]?.name} differ in \`cluster\`, and a controller has one connection`;
      throw badInput(name, message, 'give them the same, or start a controller for each cluster');
    }
  }
  return assignments;
}

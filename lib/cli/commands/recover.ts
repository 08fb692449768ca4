import { abort } from '../../executor/operations/abort';
import { release } from '../../executor/operations/release';
import { retry } from '../../executor/operations/retry';
import type { Hooks } from '../../manifest/props';
import type { ConnectionOptions, RunOptions } from '../options';
import { Session } from '../session';
import { namedTarget } from '../sources';

interface Options extends ConnectionOptions, RunOptions {
  readonly source?: string;
  readonly done?: boolean;
}

export function abortCommand(name: string, options: Options): Promise<number> {
  const { session, hooks } = open(name, options);
  return session.act((services) => abort(services, name, { hooks }));
}

export function retryCommand(name: string, nodes: string[], options: Options): Promise<number> {
  return open(name, options).session.act((services) => retry(services, name, nodes));
}

export function releaseCommand(name: string, nodes: string[], options: Options): Promise<number> {
  const { session, hooks } = open(name, options);
  return session.act((services) => release(services, name, { nodes, done: options.done, hooks }));
}

function open(name: string, options: Options): { session: Session; hooks?: Hooks } {
  const { hooks, ...target } = namedTarget(options.source, name);
  return { session: new Session(target, options, { inputs: options.source ? [options.source] : [] }), hooks };
}

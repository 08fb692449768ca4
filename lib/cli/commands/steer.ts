import { abort } from '../../executor/operations/abort';
import { forget } from '../../executor/operations/forget';
import { release } from '../../executor/operations/release';
import { pause, resume, retry } from '../../executor/operations/steer';
import type { Hooks } from '../../manifest/props';
import { badInput } from '../../model/finding';
import { Invocation } from '../invocation';
import type { ConnectionOptions, RunOptions } from '../options';
import { namedTarget } from '../sources';

interface Options extends ConnectionOptions, RunOptions {
  readonly source?: string;
  readonly done?: boolean;
  readonly all?: boolean;
  readonly history?: boolean;
}

export function abortCommand(name: string, options: Options): Promise<number> {
  const { invocation, hooks } = open(name, options);
  return invocation.act((services) => abort(services, name, { hooks, all: options.all }));
}

export function retryCommand(name: string, nodes: string[], options: Options): Promise<number> {
  return open(name, options).invocation.act((services) => retry(services, name, nodes));
}

export function pauseCommand(name: string, options: Options): Promise<number> {
  return open(name, options).invocation.act((services) => pause(services, name));
}

export function resumeCommand(name: string, options: Options): Promise<number> {
  return open(name, options).invocation.act((services) => resume(services, name));
}

export function releaseCommand(name: string, nodes: string[], options: Options): Promise<number> {
  if (options.all && nodes.length > 0) throw badInput('--all', '--all cannot go with named nodes', 'leave one out');
  const { invocation, hooks } = open(name, options);
  return invocation.act((services) => release(services, name, { nodes, all: options.all, done: options.done, hooks }));
}

export function forgetCommand(name: string, options: Options): Promise<number> {
  return open(name, options).invocation.act((services) => forget(services, name, options));
}

function open(name: string, options: Options): { invocation: Invocation; hooks?: Hooks } {
  const { manifest, ...target } = namedTarget(options.source, name);
  return {
    invocation: new Invocation(target, options, { inputs: options.source ? [options.source] : [] }),
    hooks: manifest?.hooks,
  };
}

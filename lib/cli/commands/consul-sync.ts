import { consulSync } from '../../executor/operations/consul-sync';
import { acceptSchema } from '../../manifest/accept';
import { positiveNumber } from '../../manifest/values';
import { badInput } from '../../model/finding';
import { validateFlags } from '../flag-values';
import { Invocation } from '../invocation';
import type { ConnectionOptions, PolicyOptions, RunOptions } from '../options';
import { policyFlagsIn, policyOf } from '../policy-flags';

interface Options extends ConnectionOptions, RunOptions, PolicyOptions {
  readonly action: 'meta' | 'cordon' | 'drain';
  readonly maxNodes?: string;
  readonly watch?: boolean;
}

export function consulSyncCommand(options: Options): Promise<number> {
  const { action, watch = false } = options;
  const [flag] = policyFlagsIn(options);
  if (flag && action !== 'drain') throw badInput(flag, `${flag} works only with --action drain`, 'leave it out');
  const maxNodes = validateFlags(positiveNumber.optional(), options.maxNodes, () => '--max-nodes');
  const policy = policyOf(options);
  const accept = validateFlags(acceptSchema, options.accept, () => '--accept');
  const invocation = new Invocation({ cluster: {}, needsConsul: true }, options, { idles: watch });
  return invocation.act((services) => consulSync(services, { action, maxNodes, watch, policy, accept }));
}

import { type Choice, chooseEmptiest } from '../../executor/operations/emptiest';
import { findLiving, findMatching, findNodes, findSelf } from '../../executor/operations/find-nodes';
import { findRun } from '../../executor/operations/status';
import { monitor } from '../../executor/operations/monitor';
import { release } from '../../executor/operations/release';
import type { Services } from '../../executor/services';
import { MOST_CHOSEN } from '../../journal/choices';
import { drainSchema, MANIFEST_VERSION, type DrainManifest } from '../../manifest/manifest';
import type { Selector } from '../../manifest/selector';
import type { NodeRef } from '../../model/cluster';
import { badInput } from '../../model/finding';
import { command } from '../../model/shell';
import { count, names, some } from '../../model/words';
import { confirm } from '../confirm';
import { pairsOf, validateFlags } from '../flag-values';
import { Invocation } from '../invocation';
import type { ConnectionOptions, PolicyOptions, RunOptions } from '../options';
import { policyFlagsIn, policyOf } from '../policy-flags';
import { confirmAndApply } from './apply';
import { checkOneChoice, noticeOf, selectorOf, type ChoiceOptions } from './node-choice';

interface Options extends ConnectionOptions, RunOptions, PolicyOptions, ChoiceOptions {
  readonly emptiest?: string;
  readonly now?: boolean;
  readonly name: string;
  readonly yes?: boolean;
  readonly disable?: boolean;
  readonly keepIneligible?: boolean;
  readonly detach?: boolean;
  readonly monitor?: boolean;
  readonly onSkipped?: string;
  readonly message?: string;
  readonly meta?: readonly string[];
}

export async function drainCommand(words: string[], options: Options): Promise<number> {
  checkCombination(words, options);
  const manifest = manifestOf(options);
  const wanted = options.emptiest === undefined ? undefined : howMany(options.emptiest);
  const invocation = new Invocation({ cluster: {}, needsConsul: manifest.policy.consulMaintenance }, options);
  const listed = async (services: Services): Promise<NodeRef[] | undefined> => {
    if (options.self) return [await findSelf(services)];
    return words.length > 0 ? findNodes(services, words) : undefined;
  };

  if (options.disable) {
    const nodes = await invocation.read((services) =>
      options.match ? findMatching(services, manifest.nodes, noticeOf(invocation.output)) : listed(services),
    );
    return disable(invocation, nodes, options);
  }

  const named = await invocation.read(listed);
  const nodes = named ? { ids: named.map((node) => node.id), allowEmpty: false } : manifest.nodes;
  if (options.monitor) {
    const watch = async (services: Services): ReturnType<typeof monitor> =>
      monitor(
        services,
        { ...manifest, nodes },
        {
          nodes: options.match ? await findLiving(services, nodes, noticeOf(invocation.output)) : named,
          onEvent: invocation.output.emit,
        },
      );
    return invocation.finish(await invocation.read(watch));
  }

  const { yes, detach } = options;
  const outOfTurn = Boolean(options.self ?? options.now);
  const startedAt = Date.now();
  const choice = wanted
    ? await invocation.read((services) => chooseEmptiest(services, { ...manifest, nodes }, wanted))
    : undefined;
  if (choice) describe(manifest.name, choice).forEach(invocation.output.notice);
  if (choice?.ids.length === 0)
    return invocation.finish({ name: manifest.name, outcome: 'done', startedAt, nodes: [], findings: [] });
  const code = await confirmAndApply(
    invocation,
    { ...manifest, nodes: choice ? { ids: choice.ids, allowEmpty: false } : nodes },
    { yes, detach, outOfTurn, adhoc: true, ...choice?.manner },
  );
  if (detach && code === 0) {
    invocation.output.notice('the nodes are cordoned, and their work stays until you drain them without --detach');
  }
  return code;
}

function howMany(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MOST_CHOSEN) return Number(text);
  const message = `--emptiest must be a number of nodes from 1 to ${MOST_CHOSEN} (got ${JSON.stringify(text)})`;
  throw badInput('--emptiest', message, 'write it as --emptiest 2');
}

function describe(name: string, { kept, removed, added, passedOver }: Choice): string[] {
  const loads = added.map((node) => `${node.name} (${count(node.allocations, 'allocation')})`);
  return [
    kept.length > 0 &&
      `keeps to ${names(kept, 20)}, chosen earlier; to choose anew, run \`${command('release', name)}\``,
    removed.length > 0 && `down or gone already: ${names(removed, 20)}`,
    added.length > 0 && `the emptiest: ${some(loads, 20)}`,
    ...passedOver.slice(0, 5).map((node) => `passed over ${node.name}: ${node.reason}`),
    passedOver.length > 5 && `passed over ${passedOver.length - 5} more`,
  ].flatMap((line) => line || []);
}

function checkCombination(words: readonly string[], options: Options): void {
  const choosesAmongAll = options.emptiest !== undefined && words.length === 0 && !options.match;
  if (!choosesAmongAll) checkOneChoice(words, options, '--self, --all and --match');
  const outOfTurn = options.self ? '--self' : options.now && '--now';
  const rejectWith = (mode: string | false | undefined, why: string, flags: RegExp): void => {
    const flag = policyFlagsIn(options).find((each) => flags.test(each));
    if (mode && flag) throw badInput(flag, `${flag} cannot go with ${mode}, which ${why}`, 'leave one out');
  };
  rejectWith(outOfTurn, 'does not wait for its turn', /^--(approval|rebalance)$/);
  rejectWith(options.detach && '--detach', 'only cordons, and then ends', /^--(approval|rebalance|blackout|check-.*)$/);
  const mode = options.disable ? '--disable' : options.monitor && '--monitor';
  // Nomad's own -monitor takes -ignore-system, and waiting for our drain needs no telling.
  const [flag] = policyFlagsIn(options).filter((each) => !(options.monitor && each === '--ignore-system-jobs'));
  if (mode && flag) throw badInput(flag, `${flag} cannot go with ${mode}, which drains nothing`, 'leave it out');
}

function manifestOf(options: Options): DrainManifest {
  const nodes: Selector = options.match ? selectorOf(options.match) : { all: true };
  const { name, message: reason, accept, onSkipped } = options;
  const meta = Object.fromEntries(pairsOf('--meta', options.meta));
  const input = { version: MANIFEST_VERSION, kind: 'drain', name, nodes, reason, meta, accept, onSkipped };
  const flagFor = (field: string): string => (field === 'reason' ? '--message' : `--${field.replace(/\W.*/s, '')}`);
  return { ...validateFlags(drainSchema, input, flagFor), policy: policyOf(options), goingDown: options.self };
}

/** Ends only the hold of a drain, so that a boot unit cannot reopen a node ahead of a maintenance's `verify`. */
async function disable(invocation: Invocation, nodes: NodeRef[] | undefined, options: Options): Promise<number> {
  const { name, keepIneligible } = options;
  const found = await invocation.read((services) => findRun(services, name));
  if (found?.run?.kind === 'maintenance') {
    throw badInput(
      '--name',
      `${name} is a maintenance, not a drain`,
      `to return its nodes, run \`${command('release', name)}\``,
    );
  }
  if (nodes?.length === 0) throw badInput('--match', '--match selects no node', 'check its keys and values');
  if (!options.yes)
    await confirm(invocation.output.clean(`End the drain ${name} of ${nodes ? names(nodes) : 'all its nodes'}?`));
  if (options.message ?? options.meta)
    invocation.output.notice('note: -m and -meta are not recorded when a drain ends');
  const ids = nodes?.map((node) => node.id);
  return invocation.act((services) =>
    release(services, name, { nodes: ids, ignoreMissing: true, keepController: true, keepIneligible }),
  );
}

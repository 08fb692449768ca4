// From the policy's flags to its fields.
import { uniqBy } from 'es-toolkit';
import { doubtsIn } from '../manifest/doubts';
import { policySchema, type Policy } from '../manifest/policy';
import { Invalid } from '../manifest/validate';
import { badInput, type Problem } from '../model/finding';
import { pairsOf, validateFlags } from './flag-values';
import { flagOf, policyOptions, type PolicyOptions } from './options';

export function policyFlagsIn(options: PolicyOptions): string[] {
  return policyOptions()
    .filter((each) => !each.negate)
    .map((each) => each.attributeName() as keyof PolicyOptions)
    .filter((key) => options[key] !== undefined)
    .map(flagOf);
}

export function policyOf(options: PolicyOptions): Policy {
  const { topology, cordon, grace, deadline, onDeadline, force, surge, waveInterval, maxDuration } = options;
  const { neverSurge, allowUnplaced, ignoreUnhealthy, consulMaintenance, ignoreSystemJobs, strategy, overlap } =
    options;
  const { maxUnavailable, canaryNodes, maxFailedNodes } = options;
  const checks = checksOf(options);
  const input = {
    ...{ topology, cordon, grace, deadline, onDeadline, force, surge, waveInterval, maxDuration },
    ...{ neverSurge, allowUnplaced, ignoreUnhealthy, consulMaintenance, strategy, overlap },
    ignoreOwners: options.ignoreOwners,
    ...{ maxUnavailable, canaryNodes, maxFailedNodes },
    ignoreSystemJobs: ignoreSystemJobs?.includes('true') || ignoreSystemJobs,
    window: windowsOf(options),
    blackouts: blackoutsOf(options),
    checks: checks.map(({ check }) => check),
    approval: options.approval,
    rebalance: options.rebalance,
  };
  const checkFlags = checks.map(({ flag }) => flag);
  const policy = validateFlags(policySchema, input, (field) => flagFor(field, checkFlags, options.window));
  const doubts = doubtsIn({ policy }).map((each) => ({
    ...each,
    field: flagFor(each.field.slice('policy.'.length), []),
  }));
  if (doubts.length > 0) throw new Invalid(uniqBy(doubts, ({ field }) => field));
  return policy;
}

/** `checks` are the flags that gave the checks, in order. `windows` are as they were written. */
function flagFor(field: string, checks: readonly string[], windows: readonly string[] = []): string {
  const [, index, inCheck] = /^checks\[(\d+)\]\.?(.*)/.exec(field) ?? [];
  if (index !== undefined) return CHECK_FIELDS.get(inCheck) ?? checks[Number(index)] ?? '--check-command';
  if (field.endsWith('.timeZone')) return '--window-time-zone';
  if (field.startsWith('blackouts')) return '--blackout';
  const [isDays, nth = 0] = /^window(?:\[(\d+)\])?\.days/.exec(field) ?? [];
  const hasOwnDays = windows[Number(nth)]?.includes('/');
  return isDays && !hasOwnDays ? '--window-days' : flagOf(field.replace(/\W.*/, ''));
}

const CHECK_FIELDS = new Map<string | undefined, string>([
  ['timeout', '--check-timeout'],
  ['prometheus.address', '--prometheus-address'],
  ['prometheus.tokenEnv', '--prometheus-token-env'],
]);

function windowsOf({ window = [], blackout, windowDays, windowTimeZone: timeZone }: PolicyOptions): object | undefined {
  const like = '--window must be like 22:00-04:00';
  if (window.length === 0 && (windowDays ?? (blackout ? undefined : timeZone)) !== undefined) {
    throw badInput('--window', `${like} to go with its days or time zone`);
  }
  const windows = window.map((written) => {
    const [, days = windowDays, start, end] = /^(?:([^/]+)\/)?([^/-]+)-([^/-]+)$/.exec(written) ?? [];
    if (!start || !end) throw badInput('--window', `${like} (got ${JSON.stringify(written)})`);
    return {
      start: start.trim(),
      end: end.trim(),
      days: days?.split(',').map((day) => day.trim()),
      timeZone,
    };
  });
  return windows.length > 1 ? windows : windows[0];
}

function blackoutsOf({ blackout, windowTimeZone: timeZone }: PolicyOptions): object[] | undefined {
  return blackout?.map((written) => {
    const [from, ...to] = written.split('..');
    return { from, to: to.length > 0 ? to.join('..') : from, timeZone };
  });
}

function checksOf(options: PolicyOptions): { flag: string; check: object }[] {
  const { checkTimeout: timeout, prometheusAddress: address, prometheusTokenEnv: tokenEnv } = options;
  const given = (
    key: 'checkCommand' | 'checkHttp' | 'checkPrometheus',
    field: (value: string) => object,
  ): ReturnType<typeof checksOf> =>
    pairsOf(flagOf(key), options[key]).map(([name, value]) => ({
      flag: flagOf(key),
      check: { name, timeout, ...field(value) },
    }));
  const checks = [
    ...given('checkCommand', (command) => ({ command })),
    ...given('checkHttp', (http) => ({ http })),
    ...given('checkPrometheus', (query) => ({ prometheus: { address, query, tokenEnv } })),
  ];
  const unused = (flag: string, needs: string): Problem =>
    badInput(flag, `${flag} works only with ${needs}`, 'leave it out');
  if (timeout !== undefined && checks.length === 0) throw unused('--check-timeout', 'a check');
  if (!options.checkPrometheus && (address ?? tokenEnv) !== undefined) {
    throw unused(address ? '--prometheus-address' : '--prometheus-token-env', '--check-prometheus');
  }
  return checks;
}

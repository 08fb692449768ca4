// The flags that several commands share. Their values stay text here; the manifest's schemas judge them.
import { Option } from 'commander';
import type { Format } from './output';

export interface ConnectionOptions {
  readonly address?: string;
  readonly region?: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly caCert?: string;
  readonly caPath?: string;
  readonly clientCert?: string;
  readonly clientKey?: string;
  readonly tlsServerName?: string;
  readonly tlsSkipVerify?: boolean;
  readonly consulAddress?: string;
  readonly consulAgentPort?: string;
}

export interface ViewOptions {
  readonly format: Format;
  readonly color?: boolean;
  readonly forceColor?: boolean;
}

export interface RunOptions extends ViewOptions {
  readonly report?: readonly string[];
  readonly events?: string;
  readonly plain?: boolean;
  readonly verbose?: boolean;
}

export interface PolicyOptions {
  readonly maxUnavailable?: string;
  readonly canaryNodes?: string;
  readonly topology?: string;
  readonly strategy?: string;
  readonly overlap?: boolean;
  readonly cordon?: string;
  readonly grace?: string;
  readonly deadline?: string;
  readonly onDeadline?: string;
  readonly force?: boolean;
  readonly ignoreSystemJobs?: readonly string[];
  readonly surge?: string;
  readonly neverSurge?: readonly string[];
  readonly allowUnplaced?: readonly string[];
  readonly accept?: readonly string[];
  readonly ignoreUnhealthy?: readonly string[];
  readonly ignoreOwners?: readonly string[];
  readonly consulMaintenance?: boolean;
  readonly waveInterval?: string;
  readonly maxFailedNodes?: string;
  readonly window?: readonly string[];
  readonly blackout?: readonly string[];
  readonly windowDays?: string;
  readonly windowTimeZone?: string;
  readonly maxDuration?: string;
  readonly checkCommand?: readonly string[];
  readonly checkHttp?: readonly string[];
  readonly checkPrometheus?: readonly string[];
  readonly checkTimeout?: string;
  readonly prometheusAddress?: string;
  readonly prometheusTokenEnv?: string;
  readonly approval?: string;
  readonly rebalance?: boolean;
}

const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

export const option = (flags: string, description: string): Option => new Option(flags, description);

export const repeatable = (flags: string, description: string): Option =>
  option(flags, `${description}; repeatable`).argParser(collect);

export const isRepeatable = (each: Option): boolean => each.parseArg === collect;

export const under = (heading: string, options: Option[]): Option[] => options.map((each) => each.helpGroup(heading));

export const flagOf = (key: string): string => `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

export function connectionOptions(): Option[] {
  return under('Connection (over the manifest, which is over NOMAD_* and CONSUL_*):', [
    option('--address <url>', "Nomad's HTTP API"),
    option('--region <name>', "Nomad's region"),
    option('--token <secret>', 'ACL token; other users can see it, so prefer a file').conflicts('tokenFile'),
    option('--token-file <file>', 'file that holds the ACL token'),
    option('--ca-cert <file>', 'PEM file of the certificate authority'),
    option('--ca-path <folder>', 'folder of such files'),
    option('--client-cert <file>', 'PEM certificate for mutual TLS'),
    option('--client-key <file>', 'its key'),
    option('--tls-server-name <name>', "name to expect in Nomad's certificate"),
    option('--tls-skip-verify', "do not check Nomad's certificate"),
    option('--consul-address <url>', "Consul's HTTP API"),
    option('--consul-agent-port <port>', "HTTP port of each node's Consul agent"),
  ]);
}

export function viewOptions(what: string, formats: Format[] = ['text', 'markdown', 'json', 'html']): Option[] {
  return under('Output:', [
    option('--format <format>', `of the ${what}`).choices(formats).default('text'),
    option('--no-color', 'no colours, as with NO_COLOR'),
    option('--force-color', 'colours even without a terminal'),
  ]);
}

export const verboseOption = (): Option =>
  option('--verbose', 'a line for every step, as with NOMAD_MAINTENANCE_VERBOSE=1');

export function runOptions(): Option[] {
  return under('Output:', [
    ...viewOptions('closing report'),
    repeatable('--report <file>', 'save the report as .json, .md, .html or text'),
    option('--events <file>', 'add every event as a JSON line; - for standard output'),
    option('--plain', 'plain lines even on a terminal'),
    verboseOption(),
  ]);
}

export function policyOptions(): Option[] {
  return under('Policy (durations are like 90s, 1h30m or 2d; patterns are globs on [namespace/]job):', [
    option('--max-unavailable <nodes>', 'out at once: a number, 25% or all (default: 1)'),
    option('--canary-nodes <nodes>', 'how many nodes go first, and alone (default: 0)'),
    option('--topology <key>', 'keep a wave in one datacenter, meta.KEY or attr.KEY'),
    option('--strategy <name>', 'continuous: start each node when it can, or waves (default: continuous)'),
    option('--overlap', 'go on while replacements become healthy (the default)'),
    option('--no-overlap', 'wait until replacements are healthy'),
    option('--cordon <mode>', 'auto, wave, group or brief (default: auto)'),
    option('--grace <duration>', 'time for work to leave by itself, or forever'),
    option('--deadline <duration>', 'time to empty a wave, or none (default: 1h)'),
    option('--on-deadline <action>', 'halt or force (default: halt)'),
    option('--force', 'stop everything at once, with no check of room or health'),
    repeatable('--ignore-system-jobs [pattern]', 'system jobs that stay; all without a pattern'),
    option('--surge <which>', 'start replacements first: auto, none, singletons or all (default: auto)'),
    repeatable('--never-surge <pattern>', 'jobs that are never surged'),
    repeatable('--allow-unplaced <pattern>', 'jobs that may run short, or wait for their node'),
    repeatable('--accept <code[:pattern]>', 'a risk to take, such as disk-left-behind or consul-unseen'),
    repeatable('--ignore-unhealthy <pattern>', 'jobs whose health is not waited for'),
    repeatable('--ignore-owners <pattern>', "jobs whose owners' terms are set aside"),
    option('--consul-maintenance', 'hold emptied nodes in Consul maintenance mode'),
    option('--wave-interval <duration>', 'time between waves'),
    option('--max-failed-nodes <nodes>', 'failed nodes that do not halt the run'),
    repeatable('--window <start-end>', 'when a node may start, such as 22:00-04:00 or sat,sun/22:00-04:00'),
    option('--window-days <days>', 'days of the windows that name none, such as sat,sun'),
    option('--window-time-zone <zone>', 'of windows and blackouts (default: UTC)'),
    repeatable('--blackout <from..to>', 'when no node starts, such as 2026-12-24..2026-12-26'),
    option('--max-duration <duration>', 'start no wave after this long, and pause'),
    repeatable('--check-command <name=command>', 'no node starts unless it exits with 0'),
    repeatable('--check-http <name=url>', 'no node starts unless it answers 2xx'),
    repeatable('--check-prometheus <name=query>', 'no node starts unless its result is empty'),
    option('--check-timeout <duration>', 'how long a check may fail before the run halts (default: 15m)'),
    option('--prometheus-address <url>', 'the server for --check-prometheus'),
    option('--prometheus-token-env <name>', 'the environment variable with its bearer token'),
    option('--approval <point>', 'pause until resume: none, canary or wave (default: none)'),
    option('--rebalance', 'at the end, spread out all that the run has bunched'),
    option('--no-rebalance', 'leave even a service whose copies have all ended up on one node'),
  ]);
}

// The commands and their flags. Each command's code is loaded only when it runs.
import { Command, CommanderError, type Option } from 'commander';
import { EXIT_CODES } from '../model/events';
import { plainText } from '../report/plain';
import {
  connectionOptions,
  option,
  policyOptions,
  repeatable,
  runOptions,
  under,
  verboseOption,
  viewOptions,
} from './options';
import { respell } from './spelling';

interface Definition {
  readonly usage: string;
  readonly summary: string;
  readonly description: string;
  /** What follows `--` is not read, and reaches it as the option `command`. */
  readonly takesCommand?: boolean;
  /** The values that its one argument may have. */
  readonly choices?: readonly string[];
  /** Without them, it talks to no cluster, and has no flags for that either. */
  readonly options?: () => Option[];
  readonly examples: readonly string[];
  /** Gets the arguments, then the options. */
  readonly load: () => Promise<(...parameters: never[]) => Promise<number>>;
}

const SOURCE = 'SOURCE is a manifest in JSON or YAML, or a cdktf.out folder.';
const NODES = 'A NODE is a name, an ID or the start of an ID.';

const pick = (): Option => option('--name <name>', 'the run to take from a cdktf.out folder');
const match = (): Option =>
  repeatable('--match <key=value>', 'by meta.KEY, attr.KEY, name, id, datacenter, pool, class or version');
const yes = (): Option => option('-y, --yes', 'do not ask');
const source = (): Option => option('--source <source>', 'take the connection and hooks from this manifest or folder');

const COMMANDS: readonly Definition[] = [
  {
    usage: 'check [nodes...]',
    summary: 'say whether nodes could be taken now, and which jobs are in the way',
    description:
      'Says whether a maintenance with no policy could take each node now, and which jobs would block it, go down or lose data. ' +
      `It changes nothing, and a read-only token is enough. It exits 1 if anything would be refused. ${NODES} Without any, it checks all.`,
    options: () => [
      match(),
      ...under('One jobspec, registered or not, in place of nodes:', [
        option('--job <file>', 'in HCL or JSON; - for standard input'),
        repeatable('--var <name=value>', 'a variable of an HCL jobspec'),
        repeatable('--var-file <file>', 'a file of such variables'),
        option('--namespace <name>', 'for a jobspec that names none (default: NOMAD_NAMESPACE)'),
      ]),
      ...viewOptions('check'),
    ],
    examples: [
      'check',
      'check --match meta.rack=r12',
      'check --job web.nomad.hcl --var-file prod.vars --format markdown',
    ],
    load: async () => (await import('./commands/check.js')).checkCommand,
  },
  {
    usage: 'plan <source>',
    summary: 'show what a run would do',
    description: `Shows what a run would do. It changes nothing, and a read-only token is enough. ${SOURCE}`,
    options: () => [pick(), option('--out <file>', 'save the plan for apply --plan'), ...viewOptions('plan')],
    examples: ['plan patch.yaml', 'plan cdktf.out --format markdown > comment.md', 'plan patch.yaml --out plan.json'],
    load: async () => (await import('./commands/plan.js')).planCommand,
  },
  {
    usage: 'apply <source>',
    summary: 'start a run, resume it, or catch up',
    description: `Starts a run, resumes it, or catches up on nodes that lack the revision. ${SOURCE}`,
    options: () => [
      pick(),
      option('--plan <file>', 'touch no node and take no risk that this saved plan does not show'),
      yes(),
      ...runOptions(),
    ],
    examples: ['apply patch.yaml', 'apply patch.yaml --plan plan.json --yes --report report.md'],
    load: async () => (await import('./commands/apply.js')).applyCommand,
  },
  {
    usage: 'status [name]',
    summary: 'show runs, results and held nodes',
    description: 'Shows the runs, what they hold, and who has the lease. With a NAME, it lists every node of that run.',
    options: () => [
      option('--watch', 'follow a run that is going on elsewhere, until it ends'),
      option('--exit-code', 'exit with 1 unless every node that is selected now has the revision'),
      source(),
      ...viewOptions('status', ['text', 'markdown', 'json']),
    ],
    examples: ['status', 'status monthly --watch', 'status monthly --exit-code', 'status monthly --format json'],
    load: async () => (await import('./commands/status.js')).statusCommand,
  },
  {
    usage: 'history [name]',
    summary: 'show who ran what on which node, and when',
    description: `Shows each node's past turns, in one run or in all: when, which revision, for whom, and with what result. ${NODES}`,
    options: () => [
      option('--node <node>', 'only this node'),
      option('--revision <revision>', 'only this revision'),
      source(),
      ...viewOptions('history', ['text', 'markdown', 'json']),
    ],
    examples: ['history monthly', 'history --node worker-3', 'history monthly --revision 2026-12 --format json'],
    load: async () => (await import('./commands/history.js')).historyCommand,
  },
  {
    usage: 'logs <name> [node]',
    summary: "show the output of a run's scripts",
    description: `Shows the output of the scripts on a node, or on all, for as long as Nomad has it. For a failed node that is until it is tried again or released. ${NODES}`,
    options: () => [option('--follow', 'keep showing new output until the node or the run has ended'), source()],
    examples: ['logs monthly worker-3', 'logs monthly --follow'],
    load: async () => (await import('./commands/logs.js')).logsCommand,
  },
  {
    usage: 'pause <name>',
    summary: 'start no further node',
    description:
      'Lets the nodes in flight finish, and starts no more. The run then exits with 3, and stays paused until resume.',
    options: () => [source(), ...runOptions()],
    examples: ['pause monthly'],
    load: async () => (await import('./commands/steer.js')).pauseCommand,
  },
  {
    usage: 'resume <name>',
    summary: 'lift a pause, or give an approval',
    description:
      'Lifts a pause, or else gives the approval that the run waits for. The same apply or deploy then goes on.',
    options: () => [source(), ...runOptions()],
    examples: ['resume monthly'],
    load: async () => (await import('./commands/steer.js')).resumeCommand,
  },
  {
    usage: 'abort <name>',
    summary: 'stop a run and undo what it holds',
    description: 'Stops a run, live or dead, and undoes what it holds, except failed nodes and running scripts.',
    options: () => [
      option('--all', 'stop all, even if several drain commands are under way'),
      source(),
      ...runOptions(),
    ],
    examples: ['abort monthly'],
    load: async () => (await import('./commands/steer.js')).abortCommand,
  },
  {
    usage: 'retry <name> [nodes...]',
    summary: 'let failed work be tried again',
    description: `Lets the next apply or deploy try failed, unknown or aborted work again. ${NODES}`,
    options: () => [source(), ...runOptions()],
    examples: ['retry monthly', 'retry monthly worker-3'],
    load: async () => (await import('./commands/steer.js')).retryCommand,
  },
  {
    usage: 'release <name> [nodes...]',
    summary: 'return held nodes to service',
    description: `Returns the nodes that a run holds: those named, or else all. ${NODES}`,
    options: () => [
      option('--all', 'return all, even if several drain commands took them'),
      option('--done', 'record them as mended by hand'),
      source(),
      ...runOptions(),
    ],
    examples: ['release retire', 'release monthly worker-3 --done'],
    load: async () => (await import('./commands/steer.js')).releaseCommand,
  },
  {
    usage: 'forget <name>',
    summary: 'delete the records of a run',
    description:
      'Deletes the records of a run that holds nothing. A later run of that name starts afresh on every node.',
    options: () => [option('--history', 'delete its history too'), source(), ...runOptions()],
    examples: ['forget monthly'],
    load: async () => (await import('./commands/steer.js')).forgetCommand,
  },
  {
    usage: 'drain [nodes...]',
    summary: 'drain nodes now, without a manifest',
    description:
      `Drains nodes and holds them. It returns when they are empty and the moved work is healthy. ${NODES}\n\n` +
      'The flags of `nomad node drain` work too, with one dash. Unlike --deadline, -deadline forces when it is over.',
    options: () => [
      option('--self', 'the client at the Nomad address; it does not wait for other runs'),
      option('--all', 'every node'),
      match(),
      option('--emptiest <count>', 'only so many of those nodes, or of all: the cheapest to empty').conflicts([
        'self',
        'disable',
        'monitor',
      ]),
      option('--now', 'in an emergency: do not wait for other runs'),
      option('--name <name>', 'of the hold').default('adhoc'),
      option(
        '--on-skipped <action>',
        'for a node that is not ready (default: fail, unless it is down and only matches)',
      )
        .choices(['warn', 'fail'])
        .conflicts('disable'),
      yes(),
      ...under('As in `nomad node drain`:', [
        option('--enable', 'drain (the default)'),
        option('--disable', 'end the hold of this name, and no other').conflicts(['enable', 'detach', 'now']),
        option('--keep-ineligible', 'with --disable, leave the nodes cordoned'),
        option('--detach', 'cordon and return; nothing is moved'),
        option('--monitor', 'wait for a drain that is under way').conflicts(['enable', 'disable', 'detach', 'now']),
        option('-m, --message <text>', "the reason, for Nomad's record of the drain"),
        repeatable('--meta <key=value>', 'more for that record'),
        option('--namespace <name>', 'as in Nomad, a drain covers all namespaces whatever this says').hideHelp(),
      ]),
      ...policyOptions(),
      ...runOptions(),
    ],
    examples: [
      'drain worker-1 worker-2 --surge singletons',
      'drain --match meta.rack=r12 --max-unavailable 25% --name rack-12',
      'drain --emptiest 2 --match pool=batch --name scale-in',
      'drain worker-7 --now --yes',
      'drain -enable -self -deadline 10m -yes',
      'drain -disable -self -yes',
    ],
    load: async () => (await import('./commands/drain.js')).drainCommand,
  },
  {
    usage: 'exec [nodes...]',
    summary: 'run a command on nodes, without a drain',
    description: `Runs the command that follows -- on each node, beside its work, and prints the output and exit codes. No shell reads it. ${NODES}`,
    takesCommand: true,
    options: () => [
      option('--all', 'every node'),
      match(),
      option('--parallel <nodes>', 'how many run it at once').default('10'),
      option('--timeout <duration>', 'after this it is stopped').default('10m'),
      option('--memory <MB>', 'what it may use').default('256'),
      option('--namespace <name>', 'of the job that runs it').default('default'),
      option('--driver <name>', 'of that job').default('raw_exec'),
      yes(),
      ...viewOptions('results', ['text', 'json']),
    ],
    examples: ['exec --all -- uname -r', "exec --match meta.rack=r12 --yes -- sh -c 'df -h / | tail -1'"],
    load: async () => (await import('./commands/exec.js')).execCommand,
  },
  {
    usage: 'consul-sync',
    summary: 'follow Consul maintenance mode',
    description:
      'Acts on the nodes that others have put into Consul maintenance mode, and undoes that when the mode ends.',
    options: () => [
      option('--action <action>', 'set the meta key consul_maintenance, cordon, or drain by the policy')
        .choices(['meta', 'cordon', 'drain'])
        .makeOptionMandatory(),
      option('--max-nodes <nodes>', 'the most nodes to act on, in case Consul is wrong'),
      option('--watch', 'keep following until stopped'),
      ...policyOptions(),
      ...runOptions(),
    ],
    examples: ['consul-sync --action meta', 'consul-sync --action drain --max-nodes 3 --surge singletons --watch'],
    load: async () => (await import('./commands/consul-sync.js')).consulSyncCommand,
  },
  {
    usage: 'serve [sources...]',
    summary: 'be the controller, which carries runs out by itself',
    description:
      "Carries out its sources, and the runs that were deployed with runBy: 'controller'. It waits for windows, " +
      `schedules and approvals, and catches up on new nodes. Any number may run, and they elect one. ${SOURCE}`,
    options: () => [
      option('--listen <host:port>', 'for the read-only page, /metrics and /healthz').default('127.0.0.1:4649'),
      option('--show-output', "show the scripts' output on the page, to whoever can reach it"),
      verboseOption(),
      ...under('What a deployed run may use of this machine (a source may use all of it):', [
        option('--allow-local-commands', "hooks, command checks and runOn: 'executor'"),
        repeatable('--allow-env <name>', 'this variable, for a webhook or a check'),
        repeatable('--allow-address <url>', 'this scheme, host and port, for a check'),
      ]),
    ],
    examples: ['serve', 'serve patch.yaml --listen 0.0.0.0:4649', 'serve --allow-env CHAT_WEBHOOK'],
    load: async () => (await import('./commands/serve.js')).serveCommand,
  },
  {
    usage: 'schema',
    summary: 'print the JSON Schema of manifests',
    description: 'Prints the JSON Schema of manifests, with which an editor completes and checks them.',
    examples: ['schema > manifest.schema.json'],
    load: async () => (await import('./commands/schema.js')).schemaCommand,
  },
  {
    usage: 'completion <shell>',
    summary: 'print a script for tab completion',
    description: 'Prints a script with which bash, zsh or fish completes this command. Bash needs bash-completion.',
    choices: ['bash', 'zsh', 'fish'],
    examples: [
      'completion bash > /etc/bash_completion.d/nomad-maintenance',
      'completion zsh > "${fpath[1]}/_nomad-maintenance"',
      'completion fish > ~/.config/fish/completions/nomad-maintenance.fish',
    ],
    load: async () => (await import('./commands/completion.js')).completionCommand,
  },
];

const EXAMPLES = [
  'plan patch.yaml --out plan.json',
  'apply patch.yaml --plan plan.json --yes',
  'drain worker-1 worker-2 --surge singletons',
  'drain --help',
];

const EXIT_HELP = 'Exit codes: 0 done, 1 halted or failed, 2 refused with nothing changed, 3 paused.';

const examplesOf = (examples: readonly string[]): string =>
  `\nExamples:\n${examples.map((example) => `  nomad-maintenance ${example}\n`).join('')}\n${EXIT_HELP}`;

export function createProgram(version: string, onExitCode: (code: number) => void): Command {
  const program = new Command('nomad-maintenance')
    .description('Patches, reboots and retires Nomad nodes while their services keep running.')
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(plainText(text)) })
    .addHelpText('after', examplesOf(EXAMPLES));
  for (const { usage, summary, description, takesCommand, choices, options, examples, load } of COMMANDS) {
    const command = program.command(usage).summary(summary).description(description);
    if (takesCommand) command.usage('[options] [nodes...] -- COMMAND...');
    if (choices) command.registeredArguments[0]?.choices(choices);
    for (const each of options ? [...options(), ...connectionOptions()] : []) command.addOption(each);
    command
      .showHelpAfterError(`see: nomad-maintenance ${command.name()} --help`)
      .addHelpText('after', examplesOf(examples))
      .action(async (...parameters: unknown[]) => onExitCode(await (await load())(...(parameters as never[]))));
  }
  return program;
}

export async function runProgram(version: string, args: readonly string[]): Promise<number> {
  let code: number = EXIT_CODES.done;
  const program = createProgram(version, (result) => (code = result));
  const takesCommand = COMMANDS.some((each) => each.takesCommand && each.usage.startsWith(`${args[0]} `));
  const end = takesCommand && args.includes('--') ? args.indexOf('--') : args.length;
  const [first = '', ...rest] = args.slice(0, end);
  const command = program.commands.find((each) => each.name() === first);
  if (takesCommand) command?.setOptionValue('command', args.slice(end + 1));
  // So that a missing `--` is reported as that, and not as an unknown flag.
  if (takesCommand && !args.includes('--')) command?.allowUnknownOption();
  const words = command ? [first, ...respell(command, rest)] : args.map((arg) => arg.replace(/^-(?=\w\w)/, '--'));
  try {
    await program.parseAsync(words, { from: 'user' });
    return code;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? EXIT_CODES.done : EXIT_CODES.refused;
  }
}

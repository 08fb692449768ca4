// Whoever hands the controller a run may run code on the nodes, but not use the controller's own machine or secrets.
import type { Manifest } from '../manifest/manifest';
import type { Allowances } from '../model/controller';
import { type Finding, refusal } from '../model/finding';
import { shellWord } from '../model/shell';

type Need = readonly [field: string, use: string, flag: string];

/** What the run needs of the controller, and is not allowed. */
export function beyondAllowances(manifest: Manifest, allowed: Allowances): Finding[] {
  const { hooks, policy, notify = [] } = manifest;
  const job = manifest.kind === 'maintenance' ? manifest.job : undefined;
  const command = (field: string, given: unknown): Need[] =>
    given && !allowed.localCommands
      ? [[field, "runs a command on the controller's machine", '--allow-local-commands']]
      : [];
  const variable = (field: string, name?: string): Need[] =>
    name && !allowed.env.includes(name)
      ? [[field, `reads the controller's variable ${name}`, `--allow-env ${name}`]]
      : [];
  const address = (field: string, url?: string): Need[] => {
    const origin = url && new URL(url).origin;
    if (!origin || allowed.addresses.includes(origin)) return [];
    return [[field, `has the controller call ${origin}`, `--allow-address ${shellWord(origin)}`]];
  };
  const needs = [
    ...command('hooks', hooks.beforeDrain ?? hooks.afterReturn),
    ...command('job.runOn', job?.runOn === 'executor'),
    ...notify.flatMap(({ urlEnv }) => variable('notify', urlEnv)),
    ...policy.checks.flatMap((check) => {
      const field = `the check ${check.name}`;
      return [
        ...command(field, check.command),
        ...address(field, check.http ?? check.prometheus?.address),
        ...variable(field, check.prometheus?.tokenEnv),
      ];
    }),
  ];
  return needs.map(([subject, use, flag]) =>
    refusal({
      code: 'not-allowed',
      subject,
      message: `${subject} ${use}, which the controller does not allow`,
      remedy: `take it out of the run, or start \`serve\` with ${flag}`,
    }),
  );
}

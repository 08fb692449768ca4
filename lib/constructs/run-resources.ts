// The resources that make a deploy carry out a run. Their IDs and triggers are in users' state, and must stay.
import { Resource } from '@cdktf/provider-null/lib/resource';
import type { ITerraformDependable, LocalExecProvisioner } from 'cdktf';
import type { Construct } from 'constructs';
import { HOOK_ENV, type HookName, PAYLOAD_KEYS } from '../manifest/hook-protocol';
import { isPlaceholder } from '../manifest/placeholders';
import { NO } from '../manifest/spelling';
import { isRecord } from '../model/collections';
import { digest } from '../model/digest';
import type { Problem } from '../model/finding';
import { badProp } from './bad-prop';
import { addWithdraw } from './destroy-hooks';
import { addressOf, provisioner } from './provisioner';
import { Preview } from './preview';
import { requireProvider } from './providers';
import type { Template } from './template';
import { shownJson, shownText } from './terraform-text';

/** These are shown by other resources or triggers. */
const SHOWN_ELSEWHERE = new Set(['version', 'kind', 'name', 'revision', 'state', 'nodes', 'policy', 'job']);

export interface RunDefinition {
  readonly template: Template;
  /** Besides the name and the nodes, what starts a run when it changes: texts to show, and content to digest. */
  readonly texts: Readonly<Record<string, unknown>>;
  readonly contents?: Readonly<Record<string, unknown>>;
  readonly dependsOn: readonly ITerraformDependable[];
  /** More expressions for the hooks. */
  readonly environment?: Readonly<Record<string, string>>;
}

/** cdktf adds a resource's construct path, from its metadata, to every line that the resource's hooks print. */
class Unlabelled extends Resource {
  protected override get constructNodeMetadata(): object {
    return {};
  }
}

const isForController = ({ data }: Template): boolean => data.runBy === 'controller';

export function noDependents(owner: Construct): Problem {
  const complaint = "is 'controller', so the deploy ends before the run does, and nothing can depend on it";
  return badProp(owner, 'runBy', complaint, "take it out of dependsOn, or use runBy: 'deploy'");
}

/** Returns the resource that exists once the run has finished. A run for the controller has none. */
export function addRun(owner: Construct, run: RunDefinition): Resource | undefined {
  const { template, dependsOn } = run;
  requireProvider(owner, 'null');
  // Terraform shows an ignored trigger afresh when it creates the resource, and otherwise sees no change in it.
  const main = new Unlabelled(owner, 'Resource', {
    dependsOn: [...dependsOn, ...(isForController(template) ? [addWithdraw(owner, template, dependsOn)] : [])],
    lifecycle: { ignoreChanges: ['triggers["options"]', 'triggers["preview"]'] },
  });
  const preview = new Preview(owner, template, main);
  const options = Object.entries(template.data).filter(([key]) => !SHOWN_ELSEWHERE.has(key));
  main.triggers = {
    ...identity(run),
    options: shownJson(Object.fromEntries(options)),
    preview: `\${${preview.result('preview')}}`,
  };

  // Each preview's text has a timestamp, so it equals the trigger only on a resource that this plan creates.
  const isPlanned = (resource: Resource): string =>
    `${addressOf(resource)}.triggers.preview == ${preview.result('preview')}`;

  // If Terraform is killed during a hook, its state may hold that resource as if it had succeeded. Those after it are
  // then still missing: Resume goes on with the run, and since it can be killed likewise, Confirm only asks and fails.
  const resumed = `\${${isPlanned(main)} ? "see ${addressOf(main)}" : ${preview.result('preview')}}`;
  const resume = new Resource(owner, 'Resume', {
    triggers: { run: main.id, preview: resumed },
    lifecycle: { ignoreChanges: ['triggers["preview"]'] },
  });
  const confirm = new Resource(owner, 'Confirm', { triggers: { run: main.id }, dependsOn: [resume] });

  const payload = Object.fromEntries(PAYLOAD_KEYS.map((key) => [key, preview.result(key)]));
  const calling = (name: HookName, ticket: string): LocalExecProvisioner =>
    provisioner(owner, main, name, { ...run.environment, ...payload, [HOOK_ENV.ticket]: ticket });
  // Terraform's error would repeat all that a failed hook has printed. So a second, short hook fails in its place.
  const running = { ...calling('run', 'self.id'), onFailure: 'continue' };
  main.provisioners = [running, provisioner(owner, main, 'verdict', { [HOOK_ENV.ticket]: 'self.id' })];
  resume.provisioners = [calling('resume', 'self.triggers.run')];
  confirm.provisioners = [calling('confirm', 'self.triggers.run')];
  preview.warn('pending', isPlanned(main), isPlanned(resume));
  return isForController(template) ? undefined : confirm;
}

/** An `undo` means nothing to the controller until a `state` asks for it. */
function handoverOf({ data }: Template): object {
  const job = isRecord(data.job) && data.state === undefined ? { ...data.job, undo: undefined } : data.job;
  return { ...data, job, cluster: undefined };
}

/**
 * A job's content has the fields of `reboot`, but not a token for all of it. This tells `false` from `true`, and adds
 * nothing for an object, whose trigger is in users' state.
 */
function rebootSwitch(template: Template): string {
  const { job } = template.data;
  if (!isRecord(job) || !isPlaceholder(job.reboot)) return '';
  const mark = (value: string): string => `try(contains(${JSON.stringify(NO)}, lower(${value})), false) ? "-off" : ""`;
  return Object.values(template.expressions(job.reboot, mark)).join('');
}

function identity({ template, ...run }: RunDefinition): Record<string, string> {
  const { name, nodes } = template.data;
  const texts = { name, ...run.texts };
  const contents = {
    nodes: isRecord(nodes) ? { ...nodes, allowEmpty: undefined } : nodes,
    ...run.contents,
    // The controller works from its own copy, so any change must be stored again.
    handover: isForController(template) ? handoverOf(template) : undefined,
  };
  const each = (values: object, show: (value: unknown) => string): Record<string, string> =>
    Object.fromEntries(Object.entries(values).flatMap(([k, value]) => (value === undefined ? [] : [[k, show(value)]])));
  return {
    ...each(texts, shownText),
    ...each(contents, digest),
    ...('job' in contents && { job: digest(contents.job) + rebootSwitch(template) }),
    ...template.expressions(contents, (value) => `substr(sha256(jsonencode(${value})), 0, 16)`),
    ...template.expressions(texts, (value) => value),
  };
}

// What a run will execute, for a reviewer to read.
import type { Check } from '../manifest/checks';
import { JOB_DEFAULTS, type MaintenanceJobSpec } from '../manifest/job';
import type { Manifest } from '../manifest/manifest';
import { isRecord } from '../model/collections';
import type { Content, ShownScript } from '../model/plan';

type Candidate = readonly [field: string, title: string, text: string | undefined];

export function contentOf(manifest: Manifest): Content | undefined {
  const job = manifest.kind === 'maintenance' ? manifest.job : undefined;
  const { beforeDrain, afterReturn } = manifest.hooks;
  const here = manifest.runBy === 'controller' ? "on the controller's machine" : 'on the deploying machine';
  const where = job?.runOn === 'executor' ? here : 'on the node';
  const bootId = job?.reboot?.bootIdCommand;
  const ownBootId = bootId?.trimEnd() === JOB_DEFAULTS.bootIdCommand ? undefined : bootId;
  const inOrder: Candidate[] = [
    ...manifest.policy.checks.map((check, i) => checkOf(check, `policy.checks.${i}`, here)),
    ['job.unless', `unless, ${where}`, job?.unless],
    ['job.prepare', `prepare, ${where}`, job?.prepare],
    ['hooks.beforeDrain', `hook beforeDrain, ${here}`, beforeDrain],
    job?.undo ? ['job.undo', `undo, ${where}`, job.undo] : ['job.script', `script, ${where}`, job?.script],
    ['job.jobspec', `jobspec, ${where}`, jobspecText(job?.jobspec)],
    ['job.reboot.when', `reboot.when, ${where}`, job?.reboot?.when],
    ['job.reboot.bootIdCommand', `reboot.bootIdCommand, ${where}`, ownBootId],
    ['job.reboot.command', `reboot, ${where}`, job?.reboot?.command],
    ['job.verify', `verify, ${where}`, job?.verify],
    ['hooks.afterReturn', `hook afterReturn, ${here}`, afterReturn],
  ];
  const scripts = inOrder.flatMap(([field, title, text]): ShownScript[] => (text ? [{ field, title, text }] : []));
  const inputs = (['env', 'variables', 'meta'] as const).flatMap((map) =>
    Object.keys(job?.[map] ?? {}).map((name) => `${map}.${name}`),
  );
  return scripts.length > 0 ? { reboots: job && rebootsOf(job), scripts, inputs } : undefined;
}

function rebootsOf({ reboot, runOn, replacedBy }: MaintenanceJobSpec): Content['reboots'] {
  if (runOn === 'executor') return replacedBy ? 'replaced' : 'by-script';
  if (!reboot) return 'never';
  return reboot.when ? 'when' : 'always';
}

function checkOf({ name, command, http, prometheus }: Check, field: string, here: string): Candidate {
  if (prometheus) {
    const title = `check ${name}, which passes if Prometheus finds nothing`;
    return [`${field}.prometheus.query`, title, prometheus.query];
  }
  if (!http) return [`${field}.command`, `check ${name}, ${here}`, command];
  // A query may hold a key.
  const { origin, pathname, search } = new URL(http);
  return [`${field}.http`, `check ${name}, which passes on 2xx`, `GET ${origin}${pathname}${search && '?...'}`];
}

function jobspecText(jobspec: MaintenanceJobSpec['jobspec']): string | undefined {
  if (!isRecord(jobspec)) return jobspec;
  const shown = (key: string, value: unknown): unknown =>
    key === 'Env' && isRecord(value) ? Object.keys(value) : (value ?? undefined);
  return JSON.stringify(jobspec, shown, 2);
}

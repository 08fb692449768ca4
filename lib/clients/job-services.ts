// The services that a group registers, and those whose addresses restart it.
import { uniqBy } from 'es-toolkit';
import { z } from 'zod';
import { jobKey, type Reading, type ServiceName } from '../model/cluster';
import { ignoring, type Http } from './http';
import {
  inMs,
  isPoststop,
  servicesOf,
  type GroupDocument,
  type JobDocument,
  type TemplateDocument,
} from './job-document';

/** Nomad's default for a template's `splay`, and a client's for its `wait`. */
const DEFAULT_DELAY_NS = 5e9;
/** Of one `{{ }}`, so that no template takes long to read. */
const LONGEST_ACTION = 1000;
/** A call and its arguments, up to the end of its expression. Strings are matched too, so that no word in one counts. */
const CALL = /"(?:[^"\\]|\\.)*"?|`[^`]*`|(?<![\w.$])(nomadService|service|connect)\b((?:"[^"]*"|\([^()]*\)|[^|()"])*)/g;

export function registeredBy(job: JobDocument, group: GroupDocument): ServiceName[] | undefined {
  const known: Record<string, unknown> = {
    NOMAD_JOB_ID: job.ID,
    NOMAD_JOB_NAME: job.Name,
    NOMAD_GROUP_NAME: group.Name,
    NOMAD_NAMESPACE: job.Namespace,
  };
  const expand = (_: string, key: string): string => (typeof known[key] === 'string' ? known[key] : '*');
  const names = servicesOf(group).map(({ Provider, Name }): ServiceName => ({
    provider: Provider === 'nomad' ? 'nomad' : 'consul',
    name: (Name ?? '').replace(/\$\{([^{}]*)\}/g, expand),
  }));
  return names.length > 0 ? names : undefined;
}

export function readingOf({ Tasks }: GroupDocument): Reading | undefined {
  const templates = Tasks.filter((task) => !isPoststop(task) && (!task.Lifecycle || task.Lifecycle.Sidecar))
    .flatMap((task) => task.Templates ?? [])
    .filter(({ ChangeMode, Once }) => (ChangeMode || 'restart') === 'restart' && !Once)
    .map((template) => ({ ...template, services: servicesIn(template) }))
    .filter(({ services }) => services.length > 0);
  if (templates.length === 0) return undefined;
  const delays = templates.map(({ Wait, Splay }) => (Wait?.Min ?? DEFAULT_DELAY_NS) + (Splay ?? DEFAULT_DELAY_NS));
  const services = templates.flatMap((template) => template.services);
  return {
    services: uniqBy(services, ({ provider, name }) => `${provider} ${name}`),
    withinMs: inMs(Math.max(...delays)),
  };
}

function servicesIn({ EmbeddedTmpl, LeftDelim, RightDelim }: TemplateDocument): ServiceName[] {
  const actions = (EmbeddedTmpl ?? '').split(LeftDelim || '{{').slice(1);
  return actions
    .map((action) => action.slice(0, LONGEST_ACTION).split(RightDelim || '}}', 1)[0] ?? '')
    .filter((action) => !/^-?\s*\/\*/.test(action))
    .flatMap((action) => [...action.matchAll(CALL)])
    .flatMap(([, call, given = '']): ServiceName[] => {
      if (!call) return [];
      // `nomadService 2 KEY "db"` ends with the name, and `service "db" "any"` starts with it.
      const literal = call === 'nomadService' ? /["`]([^"`]*)["`][\s-]*$/ : /^\s*["`]([^"`]*)["`]/;
      // The whole form is `TAG.NAME?QUERY@DATACENTER~NEAR|FILTER`.
      const name = literal
        .exec(given)?.[1]
        ?.split(/[?@~|]/, 1)[0]
        ?.split('.')
        .at(-1);
      return [{ provider: call === 'nomadService' ? 'nomad' : 'consul', name: name ?? '*' }];
    });
}

const MAY_READ = `ClientStatus == "running" and (any Job.TaskGroups as g { any g.Tasks as t { any t.Templates as m {
  m.ChangeMode == "restart" and m.EmbeddedTmpl matches "nomadService|service |connect " } } })`;
const copies = z.array(z.object({ Namespace: z.string(), JobID: z.string() }));

/**
 * The keys of the jobs whose templates are worth a look, or nothing from a Nomad whose filters cannot tell. It asks the
 * list of allocations, since that of jobs needs another permission.
 */
export async function jobsThatMayRead(http: Http, namespace: string): Promise<Set<string> | undefined> {
  const call = { path: '/v1/allocations', query: { namespace, task_states: false, filter: MAY_READ } };
  const found = await http.json(call, copies).catch(ignoring((error) => !error.transient));
  return found && new Set(found.map(({ Namespace, JobID }) => jobKey({ namespace: Namespace, jobId: JobID })));
}

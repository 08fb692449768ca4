// Nomad's HTTP API, with ACLs off.
import { ApiAnswer, type ApiRequest, type Route, Silence } from '../api';
import { listFolder } from '../hosts/data';
import { seemsPassing } from '../hosts/health';
import { checksOf, keyOf } from '../spec';
import { type Alloc, type Evaluation, isAlive, type Job, type Node, Refusal } from '../state';
import type { World } from '../world';
import { failDeployment, promote, setPaused } from './deployments';
import { evict } from './drainer';
import { dryRun, findJob, purge, register, revert, scale } from './jobs';
import { purgeNode, setDrain, setEligible } from './nodes';
import { BY_CREATION, byCreation, byId, page } from './pages';
import { allocStub, deploymentJson, evaluationJson, fullAlloc, fullNode, nodeStub, variableJson } from './render';
import { evaluate } from './scheduler';
import { serverRoutes } from './servers';
import { deleteVariable, variableKey, writeVariable } from './variables';

const namespaceOf = ({ query }: ApiRequest): string => query.get('namespace') ?? 'default';
const inNamespace = (request: ApiRequest, name: string): boolean => ['*', name].includes(namespaceOf(request));
const casOf = ({ query }: ApiRequest): number | undefined => (query.has('cas') ? Number(query.get('cas')) : undefined);
const queued = (evaluation: Evaluation | undefined): unknown => ({ EvalID: evaluation?.id ?? '' });

function found<T>(item: T | undefined, status: number, complaint: string): T {
  if (item === undefined) throw new Refusal(status, complaint);
  return item;
}

function need({ denied }: World, capability: 'read-fs' | 'list-jobs'): void {
  if (denied.has(capability)) throw new Refusal(403, 'Permission denied');
}

export function nomadRoutes(world: World): Route[] {
  return [
    ...nodeRoutes(world),
    ...allocRoutes(world),
    ...jobRoutes(world),
    ...variableRoutes(world),
    ...otherRoutes(world),
    ...serverRoutes(world),
  ];
}

function nodeRoutes(world: World): Route[] {
  const { store } = world;
  const node = (id: string, status = 500): Node => found(store.nodes.get(id), status, 'node not found');
  const changed = (): unknown => ({ NodeModifyIndex: store.nodesIndex, Index: store.index });
  let inOrder: Node[] = [];
  const list = (request: ApiRequest): ApiAnswer => {
    const stub = (each: Node): unknown => nodeStub(each, request.query.get('resources') === 'true');
    if (inOrder.length !== store.nodes.size || inOrder.some((each) => each.purged))
      inOrder = byId(store.nodes.values());
    return page(world, request, inOrder, { token: ({ id }) => id, filtered: fullNode, stub }, store.nodesIndex);
  };
  return [
    ['GET', /^\/v1\/nodes$/, list],
    ['GET', /^\/v1\/node\/([^/]+)$/, (_, id) => fullNode(node(id, 404))],
    [
      'GET',
      /^\/v1\/node\/([^/]+)\/allocations$/,
      (_, id) => [...(store.nodes.get(id)?.allocs ?? [])].map((each) => fullAlloc(each)),
    ],
    [
      'WRITE',
      /^\/v1\/node\/([^/]+)\/eligibility$/,
      ({ body, by }, id) => (setEligible(world, node(id), body.Eligibility === 'eligible', by), changed()),
    ],
    ['WRITE', /^\/v1\/node\/([^/]+)\/drain$/, ({ body, by }, id) => (setDrain(world, node(id), body, by), changed())],
    ['WRITE', /^\/v1\/node\/([^/]+)\/purge$/, (_, id) => (purgeNode(world, node(id)), changed())],
    [
      'GET',
      /^\/v1\/client\/stats$/,
      ({ query }) => {
        const { bootedAt = 0 } = reachable(node(query.get('node_id') ?? '', 404)).host;
        // The kernel has been up for a little longer than the agent.
        return { Timestamp: world.time.now * 1e6, Uptime: Math.floor((world.time.now - bootedAt) / 1000) + 2 };
      },
    ],
    [
      'GET',
      /^\/v1\/client\/metadata$/,
      ({ query }) => ({ Meta: reachable(node(query.get('node_id') ?? '', 404)).meta }),
    ],
    [
      'WRITE',
      /^\/v1\/client\/metadata$/,
      ({ body, query }) => {
        const target = reachable(node(query.get('node_id') ?? '', 404));
        world.setMeta(target, body.Meta as Record<string, string | null>);
        return { Meta: target.meta };
      },
    ],
  ];
}

function reachable(node: Node): Node {
  if (node.host.agent === 'frozen') throw new Silence();
  if (node.host.agent === 'down') throw new Refusal(404, 'No path to node');
  return node;
}

function allocRoutes(world: World): Route[] {
  const { store } = world;
  const alloc = (id: string): Alloc => found(store.allocs.get(id), 404, `Unknown allocation "${id}"`);
  const onClient = (id: string): Alloc => (reachable(alloc(id).node), alloc(id));
  const list = (request: ApiRequest): ApiAnswer => {
    const [resources, states] = [
      request.query.get('resources') === 'true',
      request.query.get('task_states') !== 'false',
    ];
    const everywhere = namespaceOf(request) === '*';
    return page(
      world,
      request,
      store.allocList,
      {
        byIndex: true,
        // Nomad orders those of one index by their IDs, and this list by their placement.
        token: ({ createIndex, serial, id }) => `${createIndex}.${String(serial).padStart(9, '0')}.${id}`,
        shown: (each) => !each.collected && (everywhere || inNamespace(request, each.spec.Namespace)),
        stub: (each) => allocStub(each, resources, states),
      },
      store.allocsIndex,
    );
  };
  return [
    ['GET', /^\/v1\/allocations$/, list],
    ['GET', /^\/v1\/allocation\/([^/]+)$/, (_, id) => fullAlloc(alloc(id))],
    ['WRITE', /^\/v1\/allocation\/([^/]+)\/stop$/, ({ by }, id) => queued(evict(world, [alloc(id)], by, 'stop')[0])],
    ['GET', /^\/v1\/client\/allocation\/([^/]+)\/checks$/, (_, id) => checkResults(world, onClient(id))],
    [
      'GET',
      /^\/v1\/client\/fs\/ls\/([^/]+)$/,
      ({ query }, id) => (need(world, 'read-fs'), listFolder(onClient(id), query.get('path') ?? '')),
    ],
    ['GET', /^\/v1\/client\/fs\/logs\/([^/]+)$/, ({ query }, id) => log(onClient(id), query)],
    [
      'WRITE',
      /^\/v1\/client\/allocation\/([^/]+)\/signal$/,
      (_, id) => (onClient(id), new ApiAnswer(500, 'Task not found')),
    ],
  ];
}

/** An allocation that does not run has no results at all, which is not the same as passing. */
function checkResults(world: World, alloc: Alloc): unknown {
  const checks = isAlive(alloc) ? checksOf(alloc.group).filter((check) => check.provider === 'nomad') : [];
  const Status = seemsPassing(world, alloc) ? 'success' : 'failure';
  return Object.fromEntries(
    checks.map((check, i) => [`check-${i}`, { Check: check.name, Service: check.service, Status }]),
  );
}

function log(alloc: Alloc, query: URLSearchParams): ApiAnswer {
  const name = query.get('task');
  const task = found(
    alloc.local.tasks.find((each) => each.spec.Name === name),
    400,
    `unknown task name "${name}"`,
  );
  if (task.startedAt === undefined) throw new Refusal(404, `task "${name}" not started yet. No logs available`);
  const bytes = Buffer.from(query.get('type') === 'stderr' ? task.stderr : task.stdout);
  const offset = Number(query.get('offset'));
  return new ApiAnswer(
    200,
    bytes.subarray(query.get('origin') === 'end' ? Math.max(0, bytes.length - offset) : offset).toString(),
  );
}

function jobRoutes(world: World): Route[] {
  const stored = (request: ApiRequest, id: string): Job | undefined =>
    world.store.jobs.get(`${namespaceOf(request)}/${id}`);
  const job = (request: ApiRequest, id: string): Job => findJob(world, `${namespaceOf(request)}/${id}`);
  const on = (action: string): RegExp => new RegExp(`^/v1/job/([^/]+)${action}$`);
  const submit = ({ body, by }: ApiRequest): unknown => {
    const index = body.EnforceIndex ? Number(body.JobModifyIndex) : undefined;
    return queued(Object.assign(register(world, body.Job, by, 'register', index), { priority: body.EvalPriority }));
  };
  const remove = (request: ApiRequest, id: string): unknown => {
    const target = stored(request, id);
    if (!target?.versions[0]) return queued(undefined);
    if (request.query.get('purge') !== 'true')
      return queued(register(world, { ...target.versions[0], Stop: true }, request.by, 'stop'));
    purge(world, target, request.by);
    return queued(target.pending?.at(-1));
  };
  const markStable = (request: ApiRequest, id: string): unknown => {
    const target = job(request, id);
    const wanted = target.versions.find((each) => each.Version === request.body.JobVersion);
    const version = found(wanted, 500, `job at version ${request.body.JobVersion} not found`);
    // Nomad stores the marked version as the current one, even if there is a newer one.
    if (version.Stable !== request.body.Stable) target.versions = [...new Set([version, ...target.versions])];
    version.Stable = Boolean(request.body.Stable);
    return { Index: world.store.commit(undefined, []) };
  };
  const latestDeployment = (request: ApiRequest, id: string): unknown => {
    const deployment = stored(request, id)?.deployment;
    return deployment ? deploymentJson(deployment) : null;
  };
  const goBack = (request: ApiRequest, id: string): unknown => {
    const { JobVersion, EnforcePriorVersion } = request.body as Record<string, number | undefined>;
    return queued(revert(world, job(request, id), JobVersion ?? 0, EnforcePriorVersion, request.by));
  };
  const resize = (request: ApiRequest, id: string): unknown => {
    const { Target, Count } = request.body as { Target: { Group: string }; Count: number };
    return queued(scale(world, job(request, id), Target.Group, Count, request.by, Number(request.body.JobModifyIndex)));
  };
  const list = (request: ApiRequest): ApiAnswer => {
    need(world, 'list-jobs');
    const specs = [...world.store.jobs.values()].flatMap(({ versions }) => versions[0] ?? []);
    return page(
      world,
      request,
      specs.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)),
      {
        token: (spec) => keyOf(spec),
        shown: ({ Namespace }) => inNamespace(request, Namespace),
        stub: ({ ID, Namespace, Type, Stop }) => ({ ID, Namespace, Type, Stop }),
      },
    );
  };
  return [
    ['GET', /^\/v1\/jobs$/, list],
    ['WRITE', /^\/v1\/jobs$/, submit],
    ['WRITE', on(''), submit],
    ['GET', on(''), (request, id) => job(request, id).versions[0]],
    ['DELETE', on(''), remove],
    [
      'GET',
      on('/submission'),
      () => {
        // It keeps no job's source.
        throw new Refusal(404, 'job source not found');
      },
    ],
    [
      'GET',
      on('/versions'),
      (request, id) => ({ Versions: job(request, id).versions.toSorted((a, b) => b.Version - a.Version) }),
    ],
    [
      'GET',
      on('/allocations'),
      (request, id) => [...(stored(request, id)?.allocs ?? [])].map((each) => allocStub(each)),
    ],
    ['GET', on('/deployment'), latestDeployment],
    // Only real Nomad finds a job invalid.
    ['WRITE', /^\/v1\/validate\/job$/, () => ({})],
    ['WRITE', on('/plan'), ({ body }) => dryRun(world, body.Job)],
    ['WRITE', on('/evaluate'), (request, id) => queued(evaluate(world, job(request, id)))],
    ['WRITE', on('/revert'), goBack],
    ['WRITE', on('/stable'), markStable],
    ['WRITE', on('/scale'), resize],
  ];
}

function variableRoutes(world: World): Route[] {
  const { variables } = world.store;
  const one = /^\/v1\/var\/(.+)$/;
  const list = (request: ApiRequest): unknown => {
    const prefix = request.query.get('prefix') ?? '';
    const matching = [...variables.values()].filter(
      (each) => inNamespace(request, each.namespace) && each.path.startsWith(prefix),
    );
    const stubs = matching.sort((a, b) => (a.path < b.path ? -1 : 1)).map((each) => variableJson(each, false));
    return new ApiAnswer(200, JSON.stringify(stubs), { 'x-nomad-index': String(world.store.index) });
  };
  const write = (request: ApiRequest, path: string): unknown => {
    const variable = { namespace: namespaceOf(request), path, items: request.body.Items as Record<string, string> };
    return variableJson(writeVariable(world, variable, casOf(request), request.by));
  };
  const remove = (request: ApiRequest, path: string): unknown => {
    deleteVariable(world, namespaceOf(request), path, casOf(request), request.by);
    return new ApiAnswer(204, '');
  };
  return [
    ['GET', /^\/v1\/vars$/, list],
    [
      'GET',
      one,
      (request, path) =>
        variableJson(found(variables.get(variableKey(namespaceOf(request), path)), 404, 'variable not found')),
    ],
    ['WRITE', one, write],
    ['DELETE', one, remove],
  ];
}

function otherRoutes(world: World): Route[] {
  const { store } = world;
  const deployments = (request: ApiRequest): ApiAnswer =>
    page(world, request, byCreation(store.deployments.values()), {
      ...BY_CREATION,
      shown: ({ spec }) => inNamespace(request, spec.Namespace),
      stub: deploymentJson,
    });
  const namespaces = ({ query }: ApiRequest): ApiAnswer => {
    const names = [...store.namespaces].filter((name) => name.startsWith(query.get('prefix') ?? ''));
    const headers = { 'x-nomad-index': String(store.namespacesIndex) };
    return new ApiAnswer(200, JSON.stringify(names.map((Name) => ({ Name }))), headers);
  };
  const evaluations = (request: ApiRequest): ApiAnswer => {
    const status = request.query.get('status');
    const matching = [...store.evaluations.values()].filter((each) => !status || each.status === status);
    return page(world, request, byCreation(matching), {
      ...BY_CREATION,
      shown: ({ spec }) => inNamespace(request, spec.Namespace),
      stub: evaluationJson,
    });
  };
  return [
    ['GET', /^\/v1\/namespaces$/, namespaces],
    ['WRITE', /^\/v1\/namespace\/([^/]+)$/, (_, name) => store.addNamespace(name)],
    ['GET', /^\/v1\/evaluations$/, evaluations],
    ['GET', /^\/v1\/deployments$/, deployments],
    [
      'WRITE',
      /^\/v1\/deployment\/promote\/([^/]+)$/,
      ({ by }, id) => (promote(world, found(store.deployments.get(id), 500, 'deployment not found'), by), {}),
    ],
    [
      'WRITE',
      /^\/v1\/deployment\/fail\/([^/]+)$/,
      (_, id) => (
        failDeployment(world, found(store.deployments.get(id), 500, 'deployment not found'), 'its owner'),
        {}
      ),
    ],
    [
      'WRITE',
      /^\/v1\/deployment\/pause\/([^/]+)$/,
      ({ body }, id) => (
        setPaused(world, found(store.deployments.get(id), 500, 'deployment not found'), body.Pause === true),
        {}
      ),
    ],
    [
      'GET',
      /^\/v1\/evaluation\/([^/]+)$/,
      (_, id) => evaluationJson(found(store.evaluations.get(id), 404, 'eval not found')),
    ],
    ['GET', /^\/v1\/acl\//, () => new ApiAnswer(400, 'ACL support disabled')],
    [
      'GET',
      /^\/v1\/agent\/self$/,
      ({ host }) => ({ stats: { client: world.nodeAt(host) && { node_id: world.nodeAt(host)!.id } } }),
    ],
    ['WRITE', /^\/v1\/system\/gc$/, () => world.collectGarbage()],
  ];
}

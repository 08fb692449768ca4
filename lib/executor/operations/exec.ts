// Runs one command on some nodes, beside their work. It claims each node meanwhile, and writes no journal.
import pLimit from 'p-limit';
import { ApiError } from '../../clients/http';
import { allOf, eachAtOnce } from '../../model/async';
import { randomId } from '../../model/clock';
import { isReady, jobKey, type JobRef, type NodeRef, whyNotThere } from '../../model/cluster';
import { digest, slug } from '../../model/digest';
import type { ExecReport, ExecResult } from '../../model/exec';
import { badInput, findingsOf, Problem } from '../../model/finding';
import { isInFlight } from '../../model/node-record';
import { quoted, shellWord } from '../../model/shell';
import { formatDuration } from '../../model/words';
import { stopCommand } from '../../planner/blockers';
import { MOST_TRIES } from '../node-job/endings';
import { jobIdPrefix } from '../node-job/node-job';
import { sideJob, WRAPPED_GROUPS } from '../node-job/parked-job';
import { place } from '../node-job/parking';
import { Stages } from '../node-job/stages';
import { ignoringSilentNode } from '../node-job/task-states';
import { commandWrapper, splitResult } from '../node-job/wrappers';
import type { Services } from '../services';
import { type Parts, partsFor, runCommand } from './parts';

export interface ExecRequest {
  readonly nodes: readonly NodeRef[];
  readonly command: readonly string[];
  readonly parallel: number;
  readonly timeoutMs: number;
  readonly namespace: string;
  readonly driver: string;
  /** In MB. */
  readonly memory: number;
}

type Result = Omit<ExecResult, keyof NodeRef>;

/** `again`: Nomad failed its task before it had started. */
type Try = Result & { readonly again?: boolean };

type Removal = () => Promise<void>;

const NAME = 'exec';
const CPU_MHZ = 50;
const POLL_MS = 300;
const STEERING_MS = 30_000;
const MOST_OUTPUT_BYTES = 1024 * 1024;

const skipped = (message: string): Result => ({ result: 'skipped', message });

const noNamespace = (name: string): Problem =>
  badInput(
    '--namespace',
    `Nomad has no namespace named ${name}`,
    'give --namespace one that `nomad namespace list` shows',
  );

export async function exec(services: Services, request: ExecRequest): Promise<ExecReport> {
  const parts = partsFor(services, NAME);
  const { view, batching, journal, reporter, waits } = parts;
  const results = new Map<string, Result>();
  const { outcome, findings } = await runCommand(services, parts, async (over) => {
    await parts.recovery.takeLease({ unqueued: true });
    await Promise.all([view.follower.follow(over), journal.refresh()]);
    await parts.leftCommands.remove();
    const limit = pLimit(request.parallel);
    const left: Removal[] = [];
    const running = waits.together(request.nodes, (node) =>
      limit(async () => {
        waits.signal.throwIfAborted();
        const result = await batching.countingInFlight(1, () =>
          whenFree(parts, request, node, async () => {
            for (let tries = 1; ; tries++) {
              const { again, ...tried } = await runOn(services, parts, request, node, left, () =>
                results.set(node.id, CUT_SHORT),
              );
              if (!again || tries >= MOST_TRIES) return tried;
            }
          }),
        );
        results.set(node.id, result);
        reporter.result(node, { ...result, log: undefined });
      }),
    );
    await running.finally(() => {
      // Nothing more starts now, and a job of our own is ours to remove even without a lease.
      services.nomad.http.fence = (): Promise<void> => Promise.resolve();
      return eachAtOnce(left, (remove) => remove());
    });
    return request.nodes.every(({ id }) => results.get(id)?.result === 'done') ? 'finished' : 'halted';
  });
  const nodes = request.nodes.map(({ id, name }) => ({
    id,
    name,
    ...(results.get(id) ?? skipped('it was not reached')),
  }));
  return { version: 1, command: request.command, outcome, nodes, findings };
}

const CUT_SHORT: Result = { result: 'unknown', message: 'the command was stopped before it had ended' };

/** Claims the node for the task. It waits for other scripts and for a brief cordon, but not for a whole turn. */
async function whenFree(
  parts: Parts,
  { timeoutMs }: ExecRequest,
  node: NodeRef,
  task: () => Promise<Result>,
): Promise<Result> {
  const { view, clock, journal, claims, waits, cordons, tasks } = parts;
  const since = clock.now();
  let claimed = false;
  let holder: string | undefined;
  try {
    const everyMs = (): number => POLL_MS * (1 + clock.random());
    const late = await waits.until(
      { subject: node.name, everyMs, deadline: since + timeoutMs, quiet: true },
      async () => {
        const rival = claimed ? undefined : await claims.take('script', node.id);
        claimed = !rival;
        await allOf(view.confirmNode(node), view.readAllocationsOn(node), journal.refresh());
        holder = cordons.otherHolders(node)[0]?.run ?? journal.runs().find((run) => isInFlight(run.of(node)))?.name;
        if (holder) return undefined;
        if (rival) return `${rival.run} is at work on it`;
        const isSteered = cordons.isSteeredByOthers(node, 'waiting', 'releasing');
        return isSteered && clock.now() - since < STEERING_MS ? 'a run has closed it for a moment' : tasks.on(node);
      },
    );
    return holder ? skipped(`the run ${holder} holds it`) : late ? skipped(late) : await task();
  } finally {
    if (claimed) claims.drop('script', [node.id]);
  }
}

async function runOn(
  services: Services,
  parts: Parts,
  request: ExecRequest,
  ref: NodeRef,
  left: Removal[],
  onStart: () => void,
): Promise<Try> {
  const { view, clock, reporter } = parts;
  const { command, namespace, driver, memory } = request;
  const node = view.nodes.get(ref.id);
  if (!isReady(node)) return skipped(`it is ${view.nodes.get(ref.id)?.status ?? 'gone'}`);
  if (!node.eligible) return skipped('it is cordoned');
  if (!node.drivers.includes(driver)) return skipped(`its driver ${driver} is missing or unhealthy`);

  const job = { namespace, jobId: jobIdPrefix(slug(NAME), node, digest(command, 6)) + randomId(clock, 5) };
  const script = `exec ${command.map(quoted).join(' ')}`;
  const document = sideJob(
    'command',
    script,
    { driver, memory, cpu: CPU_MHZ },
    { ref: job, node },
    commandWrapper(request.timeoutMs),
  );
  let mayExist = true;
  try {
    const failure = await place(parts, job, document).catch((error: unknown) => {
      mayExist = !(error instanceof ApiError) || error.transient;
      throw error instanceof ApiError && /nonexistent namespace/.test(error.text) ? noNamespace(namespace) : error;
    });
    if (failure)
      return skipped(
        failure.kind === 'full' ? `it is too full for ${CPU_MHZ} MHz and ${memory} MB more` : whyNotThere(failure),
      );
    reporter.started = true;
    onStart();
    return await follow(services, parts, request, ref, job);
  } finally {
    const removal = (): Promise<void> => remove(services, parts, ref, job);
    const mayRemove = await parts.claims.fence().then(
      () => true,
      () => false,
    );
    if (mayExist && mayRemove) await removal();
    else if (mayExist) left.push(removal);
    view.markPurged(jobKey(job));
  }
}

/** It reports a failure itself, since of several nodes that stop only the first one's error is passed on. */
async function remove({ nomad }: Services, parts: Parts, { name }: NodeRef, job: JobRef): Promise<void> {
  const { reporter, gates, parkedJobs } = parts;
  const own = parkedJobs.knownGates(job) ?? [];
  try {
    await allOf(gates.close(own), nomad.purge(job));
  } catch (error) {
    const purges = own.map(({ place }) => `nomad var purge -namespace ${shellWord(place.namespace)} ${place.path}`);
    const remedy = `run ${[stopCommand(job), ...purges].map((each) => `\`${each}\``).join(' and ')}`;
    const problem = new Problem(
      findingsOf(error).map((finding) => ({
        ...finding,
        subject: name,
        message: `the command's job may be left on ${name}: ${finding.message}`,
        remedy,
      })),
    );
    reporter.fail(problem);
    throw problem;
  }
}

async function follow(
  { nomad }: Services,
  parts: Parts,
  { timeoutMs }: ExecRequest,
  node: NodeRef,
  parked: JobRef,
): Promise<Try> {
  const gates = await parts.parkedJobs.gatesOf(parked);
  const stages = new Stages(parts);
  const ending = await stages.run({ node, parked, gates, timeoutMs, stage: 'command', onLine: () => undefined });
  const allocation = parts.taskStates.allocationOf(parked, WRAPPED_GROUPS.command);
  const bytes =
    allocation &&
    (await nomad.log(allocation, allocation.group, 'stdout', -MOST_OUTPUT_BYTES).catch(ignoringSilentNode));
  const output = bytes && splitResult(bytes.toString(), allocation.id).text;
  if (!('message' in ending)) return { result: 'done', exitCode: 0, output };
  const overran = ending.is === 'failed' && ending.atWork;
  const message = overran ? `the command did not end in ${formatDuration(timeoutMs)}, and was stopped` : ending.message;
  return { result: ending.is, exitCode: ending.exitCode, output, message, again: ending.again };
}

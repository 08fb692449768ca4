// What a command does about the pins that are there when it begins or ends.
import { partition, uniq } from 'es-toolkit';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import { isReady, type Node } from '../../model/cluster';
import { refusal, warning, type Finding } from '../../model/finding';
import { holds, isInFlight } from '../../model/node-record';
import type { StayRecord } from '../../model/progress';
import { command } from '../../model/shell';
import { droppedPin, isAway } from '../../planner/stays';
import type { Kit } from '../kit';
import type { Pins } from './pins';

interface Uses extends Kit {
  readonly pins: Pins;
}

/** For a copy to serve again on its node. */
const PATIENCE_MS = 5 * 60_000;
const LOOK_EVERY_MS = 1000;

/** On a fresh read. Each binds its run until `retry` or `release`. */
export async function droppedPins(
  { view, records }: Kit,
  which: (stay: StayRecord) => boolean = () => true,
): Promise<{ stay: StayRecord; finding: Finding }[]> {
  const stays = [...records.stays.values()].filter(which);
  await eachAtOnce(uniq(stays.map(({ job }) => job)), (job) => view.refreshVersions(job));
  await eachAtOnce(
    stays.filter(({ node }) => !view.nodes.has(node)),
    ({ node }) => view.refreshNode(node),
  );
  return stays.flatMap((stay) => {
    const finding = droppedPin(view, stay, records.name);
    return finding ? { stay, finding } : [];
  });
}

/** On a person's word. Gives whether there were any. */
export async function forgetDroppedPins(use: Kit, which?: (stay: StayRecord) => boolean): Promise<boolean> {
  const dropped = await droppedPins(use, which);
  for (const { finding } of dropped)
    use.reporter.addFinding({ ...finding, severity: 'warning', remedy: 'make sure that its owner knows' });
  await eachAtOnce(dropped, ({ stay }) => use.records.clearStay(stay));
  return dropped.length > 0;
}

/** Waits for the copies of nodes that are open again, lifts their pins, and says which remain. */
export async function settlePins(use: Uses): Promise<void> {
  const { journal, records, claims, reporter, waits } = use;
  const leftIn = (run: RunRecords): StayRecord[] =>
    [...run.stays.values()].filter(
      ({ scope }) =>
        !claims.owners.likelyAlive.some((owner) => owner.run === run.name && owner.scope === scope && owner.work),
    );
  const isInTurn = ({ node }: StayRecord): boolean =>
    holds(records.nodes.get(node)) || isInFlight(records.nodes.get(node));
  const own = leftIn(records);
  const dropped = await droppedPins(use, (stay) => own.includes(stay));
  for (const { finding } of dropped) reporter.addFinding(finding);
  const over = own.filter((stay) => !stay.pinned && !isInTurn(stay) && !dropped.some((each) => each.stay === stay));
  await eachAtOnce(over, (stay) => records.clearStay(stay));
  // Another run may have ended while this one still held its node.
  const isReturned = ({ node }: StayRecord): boolean => reporter.results.get(node)?.result === 'released';
  const left = journal
    .runs()
    .flatMap((run) => leftIn(run).filter((stay) => stay.pinned && (run === records || isReturned(stay))));
  if (left.length === 0 || !(await claims.acquire({ unqueued: true }, waits.signal, () => false))) return;
  await eachAtOnce(uniq(left.map(({ job }) => job)), (job) => settle(use, job));
}

async function settle({ nomad, view, clock, journal, reporter, waits, pins }: Uses, job: string): Promise<void> {
  await view.refreshVersions(job);
  const stays = pins.staysOf(job);
  await eachAtOnce(stays, ({ stay }) => view.refreshNode(stay.node));
  const isOpen = (node: Node | undefined): boolean => isReady(node) && node.eligible;
  const [closed, open] = partition(
    stays.map(({ stay }) => stay),
    (stay) => isAway(view, stay) && !isOpen(view.nodes.get(stay.node)),
  );
  const { patience } = nomad.http;
  const until = clock.now() + PATIENCE_MS;
  const wait = {
    subject: job,
    everyMs: LOOK_EVERY_MS,
    deadline: () => (patience.isCancelled ? 0 : until),
    quiet: true,
  };
  const late = await waits.until(wait, async () => {
    await view.refreshVersions(job);
    const away = await eachAtOnce(
      open.filter((stay) => !droppedPin(view, stay, '')),
      (stay) => pins.whyAway(stay),
    );
    return away.find(Boolean) ?? (closed.length > 0 ? undefined : pins.lift(job));
  });
  // Whoever returns a node that is held sees to the pin.
  const forgotten = closed.find(({ node }) => !journal.hasOut(node));
  const why = late ?? (forgotten && (await pins.whyAway(forgotten)));
  if (!why) return;
  const remedy = `once the copy can serve on its node, run \`${command('release', stays[0]?.run.name ?? '')}\`; to let it start elsewhere without its data, deploy the job from its source`;
  reporter.addFinding(
    (late && !patience.isCancelled ? refusal : warning)({
      code: 'still-pinned',
      subject: job,
      message: `${job} stays pinned to its nodes: ${why}`,
      remedy,
    }),
  );
}

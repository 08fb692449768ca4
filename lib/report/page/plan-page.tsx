import { group as groupBy } from 'd3-array';
import type { VNode } from 'preact';
import { cannotRun, type Plan } from '../../model/plan';
import { capitalized, count, names, some } from '../../model/words';
import {
  effectsOf,
  factsOf,
  fitOf,
  inputsOf,
  markedNames,
  movesIn,
  scriptsOf,
  sizesOf,
  stopWordOf,
  takesOut,
  tellingWaves,
  unitOf,
  verdictOf,
  type Unplanned,
} from '../plan-summary';
import { documentOf } from './document';
import { Delays, Facts, Findings, Fold, Heading, More, Scripts, shown, Table } from './parts';
import { PlanEffects, PlanNodes } from './plan-waves';

const MOST = { rows: 1000, names: 60 };

/** It says what the Markdown says, in the same order. Plans that cannot run come first. */
export function planPage(plans: readonly (Plan | Unplanned)[]): string {
  const sorted = plans.toSorted((a, b) => Number(cannotRun(b)) - Number(cannotRun(a)));
  return documentOf(
    `Plan of ${some(sorted.map(({ name }) => name))}`,
    sorted.map((plan) => (
      <article>{plan.verdict === 'not-planned' ? <NoPlan plan={plan} /> : <PlanView plan={plan} />}</article>
    )),
  );
}

function NoPlan({ plan }: { plan: Unplanned }): VNode {
  return (
    <>
      <Heading level="h1" name={plan.name} verdict="not planned" tone="faint" />
      <Facts facts={[['why', plan.reasons.join('; ')]]} />
    </>
  );
}

function PlanView({ plan }: { plan: Plan }): VNode {
  const { findings, waves, skipped } = plan;
  const effects = effectsOf(plan);
  const scripts = scriptsOf(plan);
  const stop = stopWordOf(plan);
  const warned = findings.some(({ severity }) => severity === 'warning');
  const returned = plan.kind === 'release' ? waves.flatMap((wave) => wave.nodes.map(({ name }) => name)) : [];
  const tight = waves.filter(({ room }) => !room.fits).map(({ number }) => String(number));
  const misfit = tight.length > 0 ? `; the work does not fit in ${unitOf(plan)} ${some(tight)}` : '';
  const tone = cannotRun(plan) ? 'bad' : warned ? 'caution' : 'good';
  return (
    <>
      <Heading level="h1" name={plan.name} verdict={verdictOf(plan)} tone={tone} />
      <Facts facts={[...factsOf(plan, effects), ['returns', some(returned, MOST.names)]]} />
      <Findings of={findings} severity="refusal" stop={stop} />
      <Delays of={findings} />
      {scripts.length > 0 && (
        <section>
          <h2>What will run</h2>
          <Scripts scripts={scripts} />
          <Facts facts={[['inputs', inputsOf(plan)]]} />
        </section>
      )}
      {takesOut(plan) && (
        <section>
          <h2>Nodes</h2>
          <PlanNodes plan={plan} effects={effects} />
        </section>
      )}
      <Findings of={findings} severity="warning" stop={stop} />
      {takesOut(plan) && (
        <Fold title={`Room in ${count(waves.length, unitOf(plan))}${misfit}`}>
          <RoomTable plan={plan} />
        </Fold>
      )}
      {effects.length > 0 && (
        <section>
          <h2>What happens to {count(effects.length, 'task group')}</h2>
          <PlanEffects plan={plan} effects={effects} />
        </section>
      )}
      {skipped.length > 0 && (
        <Fold title={count(skipped.length, 'skipped node')}>
          <SkippedTable plan={plan} />
        </Fold>
      )}
      <Findings of={findings} severity="note" stop={stop} />
    </>
  );
}

function RoomTable({ plan }: { plan: Plan }): VNode {
  const rows = tellingWaves(plan.waves, MOST.rows).map((wave) => [
    String(wave.number),
    some(markedNames(plan, wave), 3),
    String(movesIn(wave)),
    ...sizesOf(wave),
    <span class={wave.room.fits ? undefined : 'bad'}>{shown(fitOf(wave))}</span>,
  ]);
  return (
    <>
      <Table head={[capitalized(unitOf(plan)), 'Nodes', 'Moves', 'Needs', 'Free', 'Room']} rows={rows} />
      <More left={plan.waves.length - MOST.rows} />
    </>
  );
}

function SkippedTable({ plan }: { plan: Plan }): VNode {
  const reasons = [...groupBy(plan.skipped, (node) => node.reason)];
  const rows = reasons.slice(0, MOST.rows).map(([reason, nodes]) => [names(nodes, MOST.names), reason]);
  return (
    <>
      <Table head={['Nodes', 'Why']} rows={rows} />
      <More left={reasons.length - MOST.rows} />
    </>
  );
}

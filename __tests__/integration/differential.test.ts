// Each shape of job runs in two datacenters. `nomad node drain` empties a node of one, and we empty a node of the other.
// SHAPES=300 SHAPES_FROM=1 plays more of them.
import { chunk, range } from 'es-toolkit';
import type { AllocationStub } from '../../dev/cluster';
import { toolchain } from '../../dev/toolchain';
import type { Job } from '../../dev/workloads';
import type { Plan } from '../../lib/model/plan';
import { runCli, Running } from '../support/cli';
import { eventually, NOMAD_VERSIONS, useCluster } from '../support/real';
import { apply, drain, exits } from '../support/runs';
import {
  drawShape,
  fairRefusals,
  helperTasks,
  optionsOf,
  outcomeOf,
  worseThanNomad,
  type Shape,
} from '../support/shapes';

const FROM = Number(process.env.SHAPES_FROM ?? 7);
const SEEDS = range(FROM, FROM + Number(process.env.SHAPES ?? 8));
const SHAPES_PER_DRAIN = 30;
const SIDES = ['nomad', 'ours'];

const real = useCluster({
  clients: SIDES.flatMap((datacenter) => [1, 2, 3].map((n) => ({ name: `${datacenter}-${n}`, datacenter }))),
  clientDefaults: {
    cpu: 32_000,
    memory: 32_000,
    // No task mounts the volume, so nothing is written there.
    config: 'client {\n gc_max_allocs = 1000\n host_volume "data" { path = "/tmp" }\n}',
  },
});

function jobOf(shape: Shape, side: string, count: number): Job {
  const job = real.work.service(`${side}-${shape.seed}`, { ...optionsOf(shape, side), count });
  for (const group of job.TaskGroups) (group.Tasks as object[]).push(...helperTasks(shape));
  return job;
}

/** Only one node of each side is open, so that the twins are placed alike. */
async function deployOn(node: number, shapes: readonly Shape[], countOf: (shape: Shape) => number): Promise<void> {
  await open([node]);
  await real.work.deployAll(
    shapes.flatMap((shape) => SIDES.map((side) => ({ job: jobOf(shape, side, countOf(shape)) }))),
  );
}

async function open(nodes: readonly number[]): Promise<void> {
  for (const side of SIDES)
    for (const n of [1, 2, 3]) await real.cluster.setEligible(`${side}-${n}`, nodes.includes(n));
}

const allHealthy = (): Promise<void> =>
  eventually(async () => {
    const isUnproven = (each: AllocationStub) => each.DesiredStatus === 'run' && !each.DeploymentStatus?.Healthy;
    expect((await real.cluster.allocations()).filter(isUnproven).map(({ JobID }) => JobID)).toEqual([]);
  }, 60_000);

/** Takes away the shapes that we refuse, with their twins, and gives the others. */
async function withoutRefused(shapes: readonly Shape[], manifest: object): Promise<Shape[]> {
  const plan: Plan = JSON.parse((await runCli(real.cluster, ['plan', manifest, '--format', 'json'])).stdout);
  const refusals = plan.findings.filter(({ severity }) => severity === 'refusal');
  const shapeOf = (subject: string) => shapes.find(({ seed }) => subject.startsWith(`default/ours-${seed} `));
  const unfair = refusals.filter(({ code, subject }) => {
    const shape = shapeOf(subject);
    return !shape || !fairRefusals(shape).includes(code);
  });
  expect(unfair).toEqual([]);
  const refused = new Set(refusals.map(({ subject }) => shapeOf(subject)!));
  expect(shapes.filter((shape) => fairRefusals(shape).length > 0 && !refused.has(shape))).toEqual([]);
  for (const { seed } of refused) {
    for (const side of SIDES) await real.cluster.api(`/v1/job/${side}-${seed}`, undefined, 'DELETE');
  }
  return shapes.filter((shape) => !refused.has(shape));
}

test.each(chunk(SEEDS, SHAPES_PER_DRAIN).map((seeds) => [seeds[0], seeds.at(-1), seeds] as const))(
  "we do no worse than Nomad's own drain with the shapes %d to %d",
  async (_, __, seeds) => {
    const { cluster, work } = real;
    const drawn = seeds.map(drawShape);
    await deployOn(1, drawn, ({ leaving }) => leaving);
    await deployOn(
      2,
      drawn.filter(({ staying }) => staying > 0),
      ({ leaving, staying }) => leaving + staying,
    );
    await open([1, 2, 3]);
    await allHealthy();
    const manifest = drain(['ours-1'], { policy: { deadline: '150s' } });
    const shapes = await withoutRefused(drawn, manifest);

    const began = Date.now();
    const args = ['node', 'drain', '-enable', '-yes', cluster.client('nomad-1').id];
    await Promise.all([
      exits(0, new Running(cluster, toolchain.nomad(NOMAD_VERSIONS[0]), args)),
      apply(cluster, manifest),
    ]);
    await allHealthy();

    const records = work.log.records().filter(({ time }) => time >= began);
    const results = shapes.map((shape) => {
      const outcome = (side: string) =>
        outcomeOf(
          shape,
          records.filter(({ job }) => job === `${side}-${shape.seed}`),
        );
      const [nomads, ours] = [outcome('nomad'), outcome('ours')];
      return { shape, nomads, ours, faults: worseThanNomad(shape, ours, nomads) };
    });
    expect(results.filter(({ shape, nomads, faults }) => faults.length > 0 || nomads.moved !== shape.leaving)).toEqual(
      [],
    );
  },
  400_000,
);

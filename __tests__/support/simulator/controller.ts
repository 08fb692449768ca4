// The real controller in a simulation. Each of its operations is a process of its own, which the checkers follow.
import { fromSource } from '../../../lib/controller/assignment';
import { Controller } from '../../../lib/controller/controller';
import { apply } from '../../../lib/executor/operations/apply';
import { handOver } from '../../../lib/executor/operations/hand-over';
import { parseManifest } from '../../../lib/manifest/manifest';
import type { Allowances, RunOverview } from '../../../lib/model/controller';
import type { RunReport } from '../../../lib/model/events';
import type { RawManifest } from './checkers/rules';
import type { Process, Simulation } from './simulation';

interface Options {
  readonly sources?: readonly RawManifest[];
  readonly allowances?: Partial<Allowances>;
}

export class SimulatedController {
  readonly process: Process<void>;
  readonly log: string[] = [];
  readonly reports: RunReport[] = [];
  /** What its webhooks would be told of an ending or a skipped firing. */
  readonly news: string[] = [];
  private controller!: Controller;
  private readonly children = new Set<Process<unknown>>();

  constructor(
    private readonly sim: Simulation,
    { sources = [], allowances }: Options = {},
  ) {
    this.process = sim.start('controller', (own) => {
      this.controller = new Controller({
        own: { ...own, who: { host: own.holder } },
        sources: sources.map((source) => fromSource(parseManifest(source, 'source'))),
        allowances: { localCommands: false, env: [], addresses: [], ...allowances },
        connect: ({ name }, signal, use) => this.child(name, (services) => use({ ...services, signal })),
        carryOut: ({ signal, who, emit }, manifest, options, isNews) => {
          const written = (manifest.written ?? sources.find(({ name }) => name === manifest.name)) as RawManifest;
          const order = { ...written, revision: 'revision' in manifest ? manifest.revision : undefined };
          const pass: Parameters<Simulation['start']>[1] = async (services) => {
            const both: typeof emit = (event) => [emit, services.emit].forEach((each) => each(event));
            const report = await apply({ ...services, signal, who, emit: both }, manifest, options);
            this.reports.push(report);
            if (isNews(report)) this.news.push(report.outcome);
            return report;
          };
          return this.child(manifest.name, pass, order) as Promise<RunReport>;
        },
        announce: (_, _occasion, text) => Promise.resolve(void this.news.push(text)),
        log: (text, run) => {
          this.log.push(run ? `${run}: ${text}` : text);
          sim.world.note(`${own.holder} logs ${this.log.at(-1)}`);
        },
      });
      return this.controller.serve();
    });
  }

  get overview(): Controller['overview'] {
    return this.controller.overview;
  }

  get healthy(): boolean {
    return this.controller.healthy;
  }

  run(name = 'patch'): RunOverview | undefined {
    return this.overview.runs.find((run) => run.name === name);
  }

  async until(state: RunOverview['state'], name = 'patch', limitMs?: number): Promise<void> {
    await this.sim
      .until(() => this.run(name)?.state === state, limitMs)
      .catch((error: Error) => {
        throw new Error(`${name} is not ${state}; the log:\n${this.log.join('\n')}`, { cause: error });
      });
  }

  kill(): void {
    for (const { link } of [this.process, ...this.children]) link.kill();
  }

  private child<T>(name: string, operation: Parameters<typeof this.sim.start<T>>[1], order?: RawManifest): Promise<T> {
    if (this.process?.link.dead) return new Promise(() => undefined);
    return new Promise((resolve, reject) => {
      const settled: typeof operation = (services) => operation(services).finally(() => this.children.delete(child));
      const child: Process<unknown> = this.sim.start(
        name,
        (services) => settled(services).then(resolve, reject),
        order,
      );
      this.children.add(child);
    });
  }
}

/** A deploy with `runBy: 'controller'`. */
export function hand(sim: Simulation, manifest: RawManifest): Promise<RunReport> {
  const parsed = parseManifest({ ...manifest, runBy: 'controller' }, 'manifest');
  return sim.finish(sim.start(manifest.name, (services) => handOver(services, parsed, {})));
}

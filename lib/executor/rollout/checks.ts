import type { Check } from '../../manifest/checks';
import { coalesce, eachAtOnce } from '../../model/async';
import { note, Problem, refusal } from '../../model/finding';
import { formatDuration } from '../../model/words';
import type { RunKit } from '../kit';
import type { Services } from '../services';

interface Uses extends RunKit {
  readonly askCheck: Services['askCheck'];
}

interface Failing {
  readonly why: string;
  readonly output?: readonly string[];
  readonly haltAt: number;
}

const ASK_EVERY_MS = 3000;

/** The policy's checks. One that fails is asked again until it passes, or its time-out halts the run. */
export class Checks {
  /** Told when all pass again. */
  onPassing?: () => void;
  private readonly failing = new Map<Check, Failing>();
  private watch?: Promise<void>;
  /** The nodes of a wave share one look. */
  private readonly ask = coalesce(() => this.askAll());

  constructor(private readonly use: Uses) {}

  /** As of the last look. */
  get failure(): string | undefined {
    return [...this.failing].map(([{ name }, { why }]) => `the check ${name} fails: ${why}`)[0];
  }

  async look(): Promise<void> {
    if (this.watch || this.use.policy.checks.length === 0) return;
    await this.ask();
    if (this.failing.size > 0) this.watch ??= this.keepAsking().catch(this.use.waits.stop);
  }

  async awaitPassing(): Promise<void> {
    await this.look();
    await this.watch;
    this.use.waits.signal.throwIfAborted();
  }

  private async askAll(): Promise<void> {
    const { policy, askCheck, clock, waits, reporter } = this.use;
    await eachAtOnce(policy.checks, async (check) => {
      const haltAt = this.failing.get(check)?.haltAt ?? clock.now() + check.timeout;
      const { failure: why, output } = await askCheck(check, waits.signal);
      if (output && !this.failing.has(check)) {
        const message = `the check ${check.name} fails now: ${why}`;
        reporter.emit({
          type: 'finding',
          finding: note({ code: 'check-failing', subject: check.name, message, output }),
        });
      }
      if (why === undefined) this.failing.delete(check);
      else this.failing.set(check, { why, output, haltAt });
    });
  }

  private async keepAsking(): Promise<void> {
    const { clock, waits } = this.use;
    const deadline = (): number => Math.min(...[...this.failing.values()].map(({ haltAt }) => haltAt));
    const since = clock.now();
    await waits.until({ subject: 'the checks', everyMs: ASK_EVERY_MS, deadline }, async () => {
      if (clock.now() > since) await this.askAll();
      return this.failure;
    });
    const overdue = [...this.failing].filter(([, { haltAt }]) => haltAt <= clock.now());
    const findings = overdue.map(([{ name, timeout }, { why, output }]) =>
      refusal({
        code: 'check-failed',
        subject: name,
        message: `the check ${name} has not passed in ${formatDuration(timeout)}: ${why}`,
        output,
        remedy: 'mend what it finds, then run the same command again',
      }),
    );
    if (findings.length > 0) throw new Problem(findings);
    this.watch = undefined;
    this.onPassing?.();
  }
}

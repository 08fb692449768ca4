// `status --watch`: follows runs that are going on elsewhere.
import { status } from '../../executor/operations/status';
import type { Services } from '../../executor/services';
import type { RunStatus, Status } from '../../model/status';
import { formatTime } from '../../model/words';
import { render, toned } from '../../report/lines';
import { plainJson } from '../../report/plain';
import { statusLines, watchFrame } from '../../report/status';
import type { ViewOptions } from '../options';
import { terminalFor } from '../print';
import { redactAll } from '../secrets';
import { canRedraw } from '../terminal';

const LEAST_PAUSE_MS = 2000;
const REDRAW_MS = 100;

const isGoingOn = ({ underWay, controller, handed, run }: RunStatus): boolean =>
  Boolean(underWay) || (controller ? ['running', 'waiting'].includes(controller.state) : Boolean(handed && !run));

/** Ends once no run is going on. A terminal is redrawn; anything else gets each change. */
export async function watchStatus(services: Services, name: string | undefined, options: ViewOptions): Promise<void> {
  const { clock, signal } = services;
  const terminal = terminalFor(options);
  const redraws = options.format === 'text' && canRedraw(process.stdout);
  let latest: Status | undefined;
  let told: string | undefined;
  const draw = (): void => latest && terminal.write([], watchFrame(latest, clock.date(), terminal.screen));
  const timer = redraws ? setInterval(draw, REDRAW_MS) : undefined;
  try {
    for (;;) {
      const asked = clock.date();
      latest = redactAll(await status(services, name));
      const over = !latest.runs.some(isGoingOn);
      // At a fixed time, and without the lease's renewals, so that only a real change counts.
      const gist = render(statusLines({ ...latest, leases: undefined }, 0, true));
      if (over || (gist !== told && !redraws)) {
        const time = over ? [] : [toned('faint', formatTime(clock.date()))];
        if (options.format === 'json') process.stdout.write(`${plainJson(latest)}\n`);
        else
          terminal.write([
            ...time,
            ...statusLines(latest, clock.date(), over && name !== undefined),
            ...(over ? [] : ['']),
          ]);
      }
      if (over) return;
      told = gist;
      // A large fleet is asked less often.
      await clock.sleep(Math.max(LEAST_PAUSE_MS, 5 * (clock.date() - asked)), signal);
    }
  } finally {
    clearInterval(timer);
  }
}

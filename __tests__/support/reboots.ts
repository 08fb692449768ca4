import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

type Event = 'asked' | 'booted' | 'verified';

/** A job's `reboot` and `verify` for nodes that share one kernel. A node's boot ID is the number of its boots. */
export class Reboots {
  constructor(private readonly dir: string) {}

  /** With `byItself`, the command changes the boot ID. Otherwise the test plays the machine, and calls `boot`. */
  job({ byItself = false } = {}) {
    const file = (event: Event) => `${this.dir}/${event}-$MAINTENANCE_NODE_NAME`;
    const command = `echo >> ${file('asked')}${byItself ? `; echo >> ${file('booted')}` : ''}`;
    const bootIdCommand = `touch ${file('booted')}; wc -l < ${file('booted')}`;
    return { reboot: { command, bootIdCommand, timeout: '90s' }, verify: `echo >> ${file('verified')}` };
  }

  boot(node: string): void {
    appendFileSync(join(this.dir, `booted-${node}`), '\n');
  }

  count(event: Event, node: string): number {
    const file = join(this.dir, `${event}-${node}`);
    return existsSync(file) ? readFileSync(file).length : 0;
  }
}

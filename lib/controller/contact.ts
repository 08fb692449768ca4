import { findingsOf } from '../model/finding';
import type { Host } from './host';

/** Whether Nomad answers the controller. Only a change is logged. */
export class Contact {
  last?: number;
  trouble?: string;

  constructor(private readonly host: Host) {}

  made(): void {
    if (this.trouble) this.host.log('Nomad answers again');
    this.last = this.host.own.clock.date();
    this.trouble = undefined;
  }

  failed(error: unknown): void {
    const [{ message, remedy } = { message: '', remedy: undefined }] = findingsOf(error);
    if (message !== this.trouble) this.host.log(remedy ? `${message}; ${remedy}` : message);
    this.trouble = message;
  }
}

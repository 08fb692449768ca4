// Any number of controllers may run. They elect one, which leads until it stops or loses touch with Nomad.
import { ignoring } from '../clients/http';
import { Probes } from '../clients/probes';
import { leaderItems } from '../journal/controller-leader';
import { CONTROLLER_ROOT, LEADER_PLACE, NOTES } from '../journal/controller-places';
import { Lease, type StoredLease } from '../journal/lease';
import { childController } from '../model/async';
import type { Overview } from '../model/controller';
import { Problem } from '../model/finding';
import { Contact } from './contact';
import { type Host, paceOf } from './host';
import { Term } from './term';

export class Controller {
  /** The address of its page, for those that stand by. */
  page?: string;
  private readonly contact: Contact;
  private term?: Term;
  private leader?: string;

  constructor(private readonly host: Host) {
    this.contact = new Contact(host);
  }

  get overview(): Overview {
    const { term, leader, contact } = this;
    return {
      leads: term !== undefined,
      leader,
      lastContact: contact.last,
      trouble: contact.trouble,
      runs: term?.runs ?? [],
    };
  }

  /** One that stands by is healthy too. */
  get healthy(): boolean {
    const { own } = this.host;
    return own.clock.date() - (this.contact.last ?? -Infinity) < paceOf(own).election;
  }

  /** Until the signal aborts. It throws only at the start, for a wrong address or token. */
  async serve(): Promise<void> {
    const { nomad, clock, signal } = this.host.own;
    signal.addEventListener('abort', () => nomad.http.patience.cancel());
    await this.checkAccess();
    while (!signal.aborted) {
      await this.standForElection().catch(async (error: unknown) => {
        if (!signal.aborted) this.contact.failed(error);
        await clock.sleep(paceOf(this.host.own).standby, signal);
      });
    }
  }

  private async standForElection(): Promise<void> {
    const { host, contact } = this;
    const { nomad, clock, holder } = host.own;
    const pace = paceOf(host.own);
    const end = childController(host.own.signal);
    const items = leaderItems({
      allows: host.allowances,
      sources: host.sources.map(({ name }) => name),
      page: this.page,
    });
    const lease = new Lease(nomad.variables, clock, {
      ...{ run: 'the controller', holder, ms: pace.election, onLost: () => end.abort() },
      ...{ place: LEADER_PLACE, pollMs: pace.standby, items: () => items },
    });
    nomad.http.fence = (): Promise<void> => lease.fence();
    try {
      await lease.acquire(end.signal, (other) => this.standBy(other));
      // A list that the token may not make is empty, which would read as "no run was handed over".
      if (!(await nomad.variables.list(CONTROLLER_ROOT)).has(LEADER_PLACE.path)) throw lacksAccess();
      this.leader = undefined;
      this.term = new Term({ host, lease, contact, signal: end.signal });
      host.log('this controller leads');
      await this.term.serve();
      if (lease.lost) host.log('this controller no longer leads');
    } finally {
      this.term = undefined;
      end.abort();
      await lease.release().catch(() => host.log('could not give up the lead; it runs out by itself'));
    }
  }

  private standBy({ holder }: StoredLease): true {
    this.contact.made();
    if (holder !== this.leader) this.host.log(`standing by, while ${holder} leads`);
    this.leader = holder;
    return true;
  }

  private async checkAccess(): Promise<void> {
    const { http, variables } = this.host.own.nomad;
    const reads = await variables.read(LEADER_PLACE).then(
      () => true,
      ignoring((error) => error.denied),
    );
    if (!reads || !(await new Probes(http).changesVariables(NOTES.namespace, NOTES.path))) throw lacksAccess();
    this.contact.made();
  }
}

function lacksAccess(): Problem {
  const { namespace, path } = CONTROLLER_ROOT;
  return Problem.of({
    code: 'permission-denied',
    subject: path,
    message: `the token lacks what a controller needs on the variables ${path}* in namespace "${namespace}"`,
    remedy: 'give it the policy examples/acl/nomad-controller.hcl, beside nomad-apply.hcl',
  });
}

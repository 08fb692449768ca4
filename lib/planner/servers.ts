// What a plan says about the nodes that share their machines with servers.
import type { NodeRef } from '../model/cluster';
import { note, refusal, warning, type Finding } from '../model/finding';
import type { ServerHost } from '../model/plan';
import { isFragile, serverOn, votersIn, whyNotSpared } from '../model/quorum';
import { count, names } from '../model/words';
import type { Situation } from './situation';

export function serversIn({ quorums }: Situation, nodes: readonly NodeRef[]): ServerHost[] {
  return nodes.flatMap(({ id, name }) =>
    quorums.flatMap((quorum) => {
      const server = serverOn(quorum, id);
      return server ? { id, name, system: quorum.system, leader: server.leader } : [];
    }),
  );
}

/** While a node of the run is out, it may be what the quorum lacks. Each server is checked again before it goes. */
export function serverFindings(situation: Situation, nodes: readonly NodeRef[], resuming: boolean): Finding[] {
  return situation.quorums.flatMap((quorum) => {
    const { system: subject, byAutopilot } = quorum;
    const hosts = nodes.filter(({ id }) => serverOn(quorum, id));
    if (hosts.length === 0) return [];
    const these = `${names(hosts)} also ${hosts.length === 1 ? `runs a ${subject} server` : `run ${subject} servers`}`;
    if (situation.manifest.kind === 'drain') {
      return [note({ code: 'servers', subject, message: `${these}, which a drain does not stop` })];
    }
    const message = `${these}: one server goes at a time, the leader last, and only while quorum can spare it`;
    const findings = [note({ code: 'servers', subject, message })];
    const why = hosts.map(({ id }) => whyNotSpared(quorum, id)).find(Boolean);
    const mayGoFirst = hosts.some(({ id }) => !whyNotSpared(quorum, id) && !serverOn(quorum, id)?.healthy);
    if (why && !resuming && !mayGoFirst) findings.push(noQuorum(subject, why));
    else if (isFragile(quorum)) {
      const servers = count(votersIn(quorum), 'server');
      const message = `${subject} has ${servers}, so it stops whenever one restarts; the run waits for it to come back`;
      findings.push(warning({ code: 'few-servers', subject, message, remedy: 'three servers can spare one' }));
    }
    if (!byAutopilot) {
      const message = `the token may not read ${subject}'s autopilot, so a server counts as healthy once it has been alive and a peer for a while`;
      findings.push(note({ code: 'autopilot-unseen', subject, message, remedy: 'give the token operator read' }));
    }
    return findings;
  });
}

export const noQuorum = (subject: string, message: string): Finding =>
  refusal({
    code: 'quorum',
    subject,
    message,
    remedy: 'mend that server, or remove it if it is gone for good; then run it again',
  });

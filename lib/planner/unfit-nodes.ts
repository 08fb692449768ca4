// Nodes that cannot run the maintenance job.
import { whyNotThere, type NodeRef, type PlacementFailure, type Size } from '../model/cluster';
import { refusal, type Finding } from '../model/finding';
import { names } from '../model/words';
import type { Situation } from './situation';

export function cannotPark({ name }: NodeRef, failure: PlacementFailure): Finding {
  const message = `the maintenance job cannot be placed on ${name}: ${whyNotThere(failure)}`;
  const remedy = "check the job's constraints, volumes and driver, or exclude the node";
  return refusal({ code: 'cannot-park', subject: name, message, remedy });
}

export function unfitNodes({ snapshot }: Situation, nodes: readonly NodeRef[], needs: Needs): Finding[] {
  const known = nodes.flatMap(({ id }) => snapshot.nodes.get(id) ?? []).filter((node) => node.status === 'ready');
  const findings = needs.drivers.flatMap((driver) => {
    const lacking = known.filter((node) => !node.drivers.includes(driver));
    const message = `the maintenance job needs the driver ${driver}, which is missing or unhealthy on ${names(lacking)}`;
    const remedy = "enable it in those clients' configuration, choose another driver, or exclude the nodes";
    return lacking.length > 0 ? refusal({ code: 'no-driver', subject: driver, message, remedy }) : [];
  });
  const small = known.filter((node) => node.cpu < needs.cpu || node.memory < needs.memory);
  if (small.length > 0) {
    const message = `the job needs ${needs.cpu} MHz and ${needs.memory} MB, more than all of ${names(small)}`;
    findings.push(refusal({ code: 'job-too-large', subject: 'job.resources', message, remedy: 'lower its resources' }));
  }
  return findings;
}

/** What the maintenance job asks of a node. */
export interface Needs extends Size {
  readonly drivers: readonly string[];
}

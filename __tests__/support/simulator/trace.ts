// A run's story in words.
import type { RunEvent } from '../../../lib/model/events';
import type { Alloc, Fact } from './state';

const nameOf = (alloc: Alloc): string =>
  `${alloc.spec.ID}[${alloc.slot}] ${alloc.id.slice(0, 4)} on ${alloc.node.name}`;

export function describeFact(fact: Fact): string | undefined {
  switch (fact.type) {
    case 'note':
      return fact.text;
    case 'eligibility':
      return fact.changed ? `${fact.by.name} ${fact.eligible ? 'opens' : 'cordons'} ${fact.node.name}` : undefined;
    case 'drain':
      return `${fact.by.name} ${fact.on ? 'sets' : 'ends'} the drain of ${fact.node.name}`;
    case 'eviction':
      return `${fact.by.name} evicts ${nameOf(fact.alloc)} (${fact.how})`;
    case 'placed':
    case 'stopped':
    case 'workload-start':
    case 'workload-end':
      return `${fact.type}: ${nameOf(fact.alloc)}${fact.alloc.canary ? ', a canary' : ''}`;
    case 'serving':
      return `${fact.alloc.local.sick ? 'sick' : 'ready'}: ${nameOf(fact.alloc)}`;
    case 'local-start':
    case 'act-start':
      return `the ${fact.act.stage} stage starts on ${fact.act.node.name}`;
    case 'side-start':
      return `the ${fact.run.stage} stage starts on ${fact.run.node.name}`;
    case 'local-end':
    case 'act-end':
      return `the ${fact.act.stage} stage on ${fact.act.node.name} ends: ${fact.act.outcome}`;
    case 'action-start':
      return `${fact.run.by.name} runs ${fact.run.name} in ${nameOf(fact.run.alloc)}`;
    case 'action-end':
      return `${fact.run.name} in ${nameOf(fact.run.alloc)} ends: ${fact.run.outcome}`;
    case 'job':
      return `${fact.by.name}: ${fact.how} ${fact.job.key}, version ${fact.job.versions[0]?.Version ?? 'none'}`;
    case 'maintenance':
      return `${fact.by.name} turns Consul maintenance ${fact.reason === undefined ? 'off' : 'on'} for ${fact.node.name}`;
    case 'variable':
      return fact.path.startsWith('nomad/jobs/')
        ? `${fact.by.name} ${fact.items ? 'opens' : 'closes'} ${fact.path}`
        : undefined;
    case 'deployment-failed':
      return `the deployment of ${fact.deployment.job.key} fails`;
    case 'shutdown-stalled':
      return `the agent of ${fact.node.name} gives up waiting for its drain`;
    case 'trouble':
    case 'broken':
    case 'loss':
      return undefined;
  }
}

export function describeEvent(event: RunEvent): string | undefined {
  const names = (nodes: readonly { name: string }[]): string => nodes.map((node) => node.name).join(',');
  switch (event.type) {
    case 'planned':
      return `planned: ${event.plan.verdict}, cordon ${event.plan.cordon.mode}, ${event.plan.waves.map((wave) => names(wave.nodes)).join(' | ')}`;
    case 'wave':
      return `wave ${event.wave}/${event.waves}: ${names(event.nodes)}`;
    case 'start':
      return `start: ${names(event.nodes)}`;
    case 'step':
      return `${event.step}: ${names(event.nodes)}`;
    case 'waiting':
      return event.reason && `waiting for ${event.subject}: ${event.reason}`;
    case 'action':
      return event.message;
    case 'finding':
      return `${event.finding.code}: ${event.finding.message}`;
    case 'node':
      return `${event.node.name} is ${event.node.result}: ${event.node.message ?? ''}`;
    case 'finished':
      return [
        `finished: ${event.report.outcome}`,
        ...event.report.findings.flatMap((each) => [`${each.code}: ${each.message}`, ...(each.details ?? [])]),
      ].join('\n             ');
    case 'rebalance':
      return `rebalances ${event.groups} groups`;
    case 'rest':
    case 'copies':
    case 'log':
      return undefined;
  }
}

import type { Nomad } from '../../clients/nomad';
import { View } from '../../cluster/view';
import type { Selector } from '../../manifest/selector';
import { didYouMean } from '../../manifest/validate';
import { Batching } from '../../model/batching';
import { isDeadTwin, isReady, type NodeRef } from '../../model/cluster';
import { badInput, type Finding, isRefusal, Problem } from '../../model/finding';
import { names, some } from '../../model/words';
import { matchFindings } from '../preflight/input-findings';
import { nothingMatches, select } from '../preflight/selection';
import type { Services } from '../services';

/** By name, ID or the start of an ID. Of several with one name, the dead ones do not count. */
export async function findNodes({ nomad }: Services, words: readonly string[]): Promise<NodeRef[]> {
  const all = await nomad.nodes();
  return words.map((word) => {
    const found = nodesMatching(all, word);
    const [node, another] = found.some(isReady) ? found.filter(isReady) : found;
    if (node && !another) return { id: node.id, name: node.name };
    if (another) {
      const message = `several nodes are named ${word}: ${some(found.map(({ id }) => id))}`;
      throw badInput(word, message, 'give the ID');
    }
    const meant = didYouMean(
      word,
      all.map(({ name }) => name),
    );
    const remedy = meant ? `did you mean ${meant}?` : `the nodes are ${names(all, 10) || 'none'}`;
    throw Problem.of({ code: 'unknown-node', subject: word, message: `no node has the name or ID ${word}`, remedy });
  });
}

async function viewOf({ nomad, clock }: Services): Promise<{ nomad: Nomad; view: View }> {
  const view = new View(nomad, clock, new Batching(clock));
  await view.loadNodes();
  return { nomad, view };
}

type Warn = (finding: Finding) => void;

async function checkValues(source: { nomad: Nomad; view: View }, selector: Selector, warn: Warn): Promise<void> {
  const findings = await matchFindings(source, selector);
  if (findings.some(isRefusal)) throw new Problem(findings.filter(isRefusal));
  findings.forEach(warn);
}

export async function findMatching(services: Services, selector: Selector, warn: Warn): Promise<NodeRef[]> {
  const source = await viewOf(services);
  await checkValues(source, selector, warn);
  return (await select(source, selector)).map(({ id, name }) => ({ id, name }));
}

/** At least one. A machine that lost its state counts once, and not also as its dead twin. */
export async function findLiving(services: Services, selector: Selector, warn: Warn): Promise<NodeRef[]> {
  const source = await viewOf(services);
  const nodes = await select(source, selector);
  if (nodes.length === 0) throw await nothingMatches(source, selector, 'check the keys and values');
  await checkValues(source, selector, warn);
  const living = nodes.filter((node) => !isDeadTwin(node, source.view.nodesNamed(node.name)));
  return living.length > 0 ? living : nodes;
}

export async function findSelf({ nomad }: Services): Promise<NodeRef> {
  const id = await nomad.ownNodeId();
  const node = id === undefined ? undefined : await nomad.node(id);
  if (node) return { id: node.id, name: node.name };
  const message = `the agent at this address is ${id ? 'not registered yet' : 'a server only, and no client'}`;
  throw Problem.of({
    code: 'unknown-node',
    subject: 'self',
    message,
    remedy: "point NOMAD_ADDR at the node's own agent, or name the node",
  });
}

/** The nodes that a word names: by ID, else by name, else by the start of an ID. */
export function nodesMatching<T extends NodeRef>(nodes: readonly T[], word: string): T[] {
  const exact = nodes.filter((node) => node.id === word || node.name === word);
  const found = exact.length > 0 ? exact : nodes.filter((node) => word.length >= 2 && node.id.startsWith(word));
  if (exact.length > 0 || found.length <= 1) return found;
  throw badInput(word, `${word} is the start of several IDs: ${names(found)}`, 'give more of the ID');
}

/** `what` completes "OWNER has no ... named". */
export function pickNodes<T extends NodeRef>(
  owner: string,
  nodes: readonly T[],
  words: readonly string[],
  what: string,
): T[] {
  const picked = words.flatMap((word) => {
    const found = nodesMatching(nodes, word);
    if (found.length > 0) return found;
    const remedy = nodes.length > 0 ? `it has ${names(nodes, 20)}` : 'it has none';
    throw Problem.of({ code: 'unknown-node', subject: word, message: `${owner} has no ${what} named ${word}`, remedy });
  });
  return words.length > 0 ? [...new Set(picked)] : [...nodes];
}

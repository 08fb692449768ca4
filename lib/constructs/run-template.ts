// Joins the props of a Maintenance or NodeDrain, and those of the constructs that it is given, into a manifest.
import { Annotations, Aspects, type ITerraformDependable, TerraformStack, Token } from 'cdktf';
import { Construct } from 'constructs';
import { omit } from 'es-toolkit';
import { z } from 'zod';
import { refuseDoubts } from '../manifest/doubts';
import { MANIFEST_SCHEMAS as SCHEMAS, MANIFEST_VERSION } from '../manifest/manifest';
import { validate } from '../manifest/validate';
import { isRecord } from '../model/collections';
import { badProp } from './bad-prop';
import type { RunProps } from './run-props';
import { type SettingsKind, declaredSettings } from './settings';
import { Template } from './template';

/** These props decide which resources there are, so synthesis needs their values. */
const STRUCTURAL = { drainOn: "'create' or 'destroy'", runBy: "'deploy' or 'controller'" };

/** By app: the construct that has each run name. */
const claims = new WeakMap<object, Map<string, Construct>>();

export function runTemplate(owner: Construct, kind: keyof typeof SCHEMAS, props: RunProps): Template {
  const { nodes, policy, cluster, job, waitFor, name, ...rest } = omit(knownProps(owner, kind, props), ['dependsOn']);
  checkStructural(owner, rest);
  // Writing the default out must not hand the run to the controller again.
  if (Array.isArray(rest.accept) && rest.accept.length === 0) delete rest.accept;
  if (kind === 'maintenance' && /^applied$/i.test(String(rest.state))) delete rest.state;
  const inlined = (field: string, value: unknown, wanted: SettingsKind): unknown => {
    const settings = declaredSettings(value);
    if (settings?.kind === wanted) return settings.props;
    const got = settings ? `a ${settings.kind}` : value === undefined ? 'none' : `a plain ${typeof value}`;
    throw badProp(owner, field, `must be a ${wanted} (got ${got})`, `give new ${wanted}(this, 'ID', { ... })`);
  };
  const template = new Template(owner, SCHEMAS[kind], {
    ...rest,
    version: MANIFEST_VERSION,
    kind,
    name: name ?? owner.node.path,
    nodes: inlined('nodes', nodes, 'NodeGroup'),
    policy: policy === undefined ? undefined : inlined('policy', policy, 'DrainPolicy'),
    cluster: cluster === undefined ? undefined : inlined('cluster', cluster, 'NomadCluster'),
    job: kind === 'maintenance' ? inlined('job', job, 'MaintenanceJob') : undefined,
    waitFor: isRecord(waitFor) ? { ...waitFor, nodes: inlined('waitFor.nodes', waitFor.nodes, 'NodeGroup') } : waitFor,
  });

  refuseDoubts(template.data, owner.node.path);
  checkDependencies(owner, dependenciesOf(props));
  claimName(owner, String(props.name ?? owner.node.path));
  if (!cluster) warnOfUnusedCluster(owner);
  return template;
}

function knownProps(owner: Construct, kind: keyof typeof SCHEMAS, props: RunProps): Record<string, unknown> {
  const keys = [...Object.keys(SCHEMAS[kind].shape).filter((key) => key !== 'version' && key !== 'kind'), 'dependsOn'];
  const schema = z.strictObject(Object.fromEntries(keys.map((key) => [key, z.unknown().optional()])));
  return validate(schema, { ...props }, owner.node.path);
}

function checkStructural(owner: Construct, props: Record<string, unknown>): void {
  for (const [field, values] of Object.entries(STRUCTURAL)) {
    if (!Token.isUnresolved(props[field])) continue;
    const complaint = 'decides which resources there are, so it cannot be a Terraform value';
    throw badProp(owner, field, complaint, `write ${values}`);
  }
}

export const dependenciesOf = ({ dependsOn = [] }: RunProps): ITerraformDependable[] => [dependsOn].flat();

function checkDependencies(owner: Construct, dependsOn: readonly unknown[]): void {
  if (dependsOn.every((item) => isRecord(item) && 'fqn' in item)) return;
  throw badProp(owner, 'dependsOn', 'must be a list of resources, modules or runs', 'give the constructs themselves');
}

/** Two runs of one name would each take the other's records for their own. */
function claimName(owner: Construct, name: string): void {
  const taken = claims.get(owner.node.root) ?? new Map<string, Construct>();
  const other = taken.get(name);
  if (other) {
    throw badProp(owner, 'name', `is also that of ${other.node.path} (got "${name}")`, 'give each run its own name');
  }
  claims.set(owner.node.root, taken.set(name, owner));
}

/** Forgetting `cluster` would quietly aim the run at whatever NOMAD_ADDR names. */
function warnOfUnusedCluster(owner: Construct): void {
  Aspects.of(owner).add({
    visit(construct): void {
      if (construct !== owner) return;
      const all = TerraformStack.of(owner).node.findAll();
      const cluster = all.find((one) => declaredSettings(one)?.kind === 'NomadCluster');
      if (!cluster) return;
      const advice = `uses NOMAD_ADDR, not ${cluster.node.path}; to use that, give it as the cluster prop`;
      Annotations.of(owner).addWarning(advice);
    },
  });
}

import type { MapValue, OneOrMore, Values } from './values';

/** Says which nodes to take. A node must match every criterion that is given, and any one value of a list. */
export interface NodeSelector {
  /**
   * Selects every node.
   * @default false
   */
  readonly all?: boolean;
  /**
   * Globs for the node's name, such as `web-*`.
   * @default - none
   */
  readonly names?: Values;
  /**
   * Node IDs, or prefixes that only one node has.
   * @default - none
   */
  readonly ids?: Values;
  /**
   * The node's datacenter.
   * @default - none
   */
  readonly datacenters?: Values;
  /**
   * The node's pool.
   * @default - none
   */
  readonly nodePools?: Values;
  /**
   * The node's class.
   * @default - none
   */
  readonly nodeClasses?: Values;
  /**
   * For each key of the node's meta, a value or a list.
   * @default - none
   */
  readonly meta?: Readonly<Record<string, OneOrMore<MapValue>>>;
  /**
   * Like `meta`, with keys as in `nomad node status -verbose`.
   * @default - none
   */
  readonly attributes?: Readonly<Record<string, OneOrMore<MapValue>>>;
  /**
   * A semver range, such as `<1.11.0`.
   * @default - none
   */
  readonly nomadVersion?: string;
  /**
   * An expression in Nomad's filter language.
   * @default - none
   */
  readonly filter?: string;
  /**
   * Criteria for nodes to leave out.
   * @default - none
   */
  readonly exclude?: NodeSelector;
}

export interface NodeGroupProps extends NodeSelector {
  /**
   * Accepts a group that matches no node.
   *
   * Without it, an empty group is accepted only once this revision has begun.
   * @default false
   */
  readonly allowEmpty?: boolean;
}

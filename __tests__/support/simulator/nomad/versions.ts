// Where Nomad's versions differ.
import semver from 'semver';

/** Each trait, and the versions that have it. */
const TRAITS = {
  /** A page's token compares as text, so `950.…` comes after `102000.…`. */
  comparesTokensAsText: '<=1.10.1',
  /** Scaling heeds a `JobModifyIndex`, which earlier ones ignore. */
  checksIndexOnScaling: '>=1.8.2',
  /** An event stream of every namespace has only those that there were when it opened. */
  fixesStreamNamespaces: '>=1.9.6',
  /** It answers 200 before it checks a stream's token, and never compresses the stream. */
  answersStreamFirst: '>=1.11.2',
  /** That answer starts with `HTTP/0.0`. */
  garblesStreamProtocol: '1.11.2',
  /** An agent that finds an allocation's folder gone fails it, where earlier ones start its tasks again. */
  failsAllocWithoutFolder: '>=2.0.3',
};

export type Trait = keyof typeof TRAITS;

/** One from each side of each trait, for the seeds. */
export const OTHER_VERSIONS = ['1.6.3', '1.9.7', '1.11.2', '2.0.3'];

export const traitsOf = (version: string): ReadonlySet<Trait> =>
  new Set((Object.keys(TRAITS) as Trait[]).filter((trait) => semver.satisfies(version, TRAITS[trait])));

/** Who did something, as far as the process can tell. */
export interface Who {
  /** The name of the Nomad token. */
  readonly token?: string;
  readonly user?: string;
  readonly host: string;
  /** The URL of the pipeline's run, and its commit. */
  readonly pipeline?: string;
  readonly commit?: string;
  /** The host of the controller that carried out what they had handed to it. */
  readonly controller?: string;
}

export interface Signature {
  readonly by: Who;
  readonly at: number;
}

export function describeWho({ token, user, host, pipeline, commit, controller }: Who): string {
  const more = [token && `token "${token}"`, pipeline, commit && `commit ${commit.slice(0, 12)}`].filter(Boolean);
  const through = controller ? `, through the controller on ${controller}` : '';
  return `${user ? `${user}@` : ''}${host}${more.length > 0 ? ` (${more.join(', ')})` : ''}${through}`;
}

/** Who did something, as far as the process can tell. */
export interface Who {
  /** The name of the Nomad token. */
  readonly token?: string;
  readonly user?: string;
  readonly host: string;
  /** The URL of the pipeline's run, and its commit. */
  readonly pipeline?: string;
  readonly commit?: string;
}

export interface Signature {
  readonly by: Who;
  readonly at: number;
}

export function describeWho({ token, user, host, pipeline, commit }: Who): string {
  const more = [token && `token "${token}"`, pipeline, commit && `commit ${commit.slice(0, 12)}`].filter(Boolean);
  return `${user ? `${user}@` : ''}${host}${more.length > 0 ? ` (${more.join(', ')})` : ''}`;
}

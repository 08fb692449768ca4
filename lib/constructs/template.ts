// Takes Terraform's tokens out of props, so that all the rest can travel as JSON that Terraform does not interpret.
import { TerraformLocal, Token, Tokenization } from 'cdktf';
import { Construct } from 'constructs';
import type { z } from 'zod';
import { MAX_MANIFEST_BYTES } from '../manifest/files';
import type { HookInput } from '../manifest/hook-protocol';
import { MAX_NESTING } from '../manifest/nesting';
import { isPlaceholder, type Placeholder, tokenKeys } from '../manifest/placeholders';
import { respelt } from '../manifest/spelling';
import { findingsOnKnownValues } from '../manifest/validate';
import { isRecord } from '../model/collections';
import { Problem } from '../model/finding';
import { badProp } from './bad-prop';
import { terraformJson } from './terraform-text';

/** How cdktf writes a string token, and how JavaScript prints a number token. */
const TOKEN_IN_TEXT = /(\$\{TfToken\[[\w:.-]+\]\}|-\d\.\d+e\+29\d)/;
const COLLECTION_TOKEN = /[#&]\{TfToken\[/;

export class Template {
  /** The props, with a placeholder for each token. */
  readonly data: Record<string, unknown>;
  private readonly tokens = new Map<string, unknown>();
  private local?: TerraformLocal;

  /** Throws on all that is wrong already. The preview checks the values of tokens. */
  constructor(
    private readonly owner: Construct,
    schema: z.ZodType,
    props: object,
  ) {
    this.data = this.lift(respelt(schema, props, { isOpaque }), []) as Record<string, unknown>;
    const bytes = Buffer.byteLength(JSON.stringify(this.data));
    if (bytes > MAX_MANIFEST_BYTES) {
      const complaint = `are ${Math.ceil(bytes / 1024)} KiB, over the limit of ${MAX_MANIFEST_BYTES / 1024} KiB`;
      throw badProp(owner, 'props', complaint, 'have the job download large content');
    }
    const findings = findingsOnKnownValues(schema, this.data, owner.node.path, isPlaceholder);
    if (findings.length > 0) throw new Problem(findings);
  }

  /** For each token in `part`, an expression made from the one that gives its value. */
  expressions(part: unknown, wrap: (value: string) => string): Record<string, string> {
    return Object.fromEntries(tokenKeys(part).map((key) => [key, `\${${wrap(this.reference(key))}}`]));
  }

  input(part: unknown = this.data): HookInput {
    return { manifest: terraformJson(part), ...this.expressions(part, (value) => `jsonencode(${value})`) };
  }

  /** A local takes any token. As the argument of a function, cdktf would leave a Lazy's text unquoted. */
  private reference(key: string): string {
    this.local ??= new TerraformLocal(this.owner, 'Values', Object.fromEntries(this.tokens));
    const value = `local.${this.local.friendlyUniqueId}["${key}"]`;
    // Convert as Terraform would for a resource's argument: a variable without a type is text on the command line.
    const type = typeof this.tokens.get(key);
    return type === 'string' || type === 'number' ? `to${type}(${value})` : value;
  }

  private lift(value: unknown, path: readonly string[]): unknown {
    const reject = (complaint: string, remedy: string): Problem =>
      badProp(this.owner, path.join('.') || 'props', complaint, remedy);

    if (path.length > MAX_NESTING) throw reject(`is nested more than ${MAX_NESTING} levels deep`, 'flatten it');
    if (typeof value === 'string') {
      if (!COLLECTION_TOKEN.test(value)) return this.liftText(value, path);
      throw reject('holds a part of a Terraform list or map', 'use Fn.element, Fn.join, Fn.concat or Fn.merge');
    }
    if (Token.isUnresolved(value)) {
      if (path.length > 0) return this.placeholder(value, path.join('.'));
      throw reject('must be an object, not one Terraform value', 'give each prop its own');
    }
    if (Construct.isConstruct(value) || typeof value === 'function' || typeof value === 'bigint') {
      throw reject('must be plain data or a Terraform value', 'for a variable, give its stringValue or the like');
    }
    if (Array.isArray(value)) return value.map((item, i) => this.lift(item, [...path, String(i)]));
    if (!isRecord(value)) return value;

    if (isPlaceholder(value)) throw reject('has a reserved key', 'rename $token or $text');
    if (Object.keys(value).some((key) => key.split(TOKEN_IN_TEXT).some(isToken))) {
      throw reject('has a Terraform value as a key', 'give the whole map as one value, such as by Fn.zipmap');
    }
    const given = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(given.map(([key, item]) => [key, this.lift(item, [...path, key])]));
  }

  private liftText(text: string, path: readonly string[]): string | Placeholder {
    const parts = text.split(TOKEN_IN_TEXT).filter(Boolean);
    if (!parts.some(isToken)) return text;
    if (parts.length === 1 && Token.isUnresolved(text)) return this.placeholder(text, path.join('.'));
    let seen = 0;
    return {
      $text: parts.map((part) => {
        if (!isToken(part)) return part;
        return this.placeholder(Token.isUnresolved(part) ? part : Number(part), `${path.join('.')}#${++seen}`);
      }),
    };
  }

  /** A key follows from the field alone, so that it is the same in every synthesis. */
  private placeholder(token: unknown, field: string): { $token: string } {
    let key = field.replace(/[^\w.#-]/g, '_');
    while (this.tokens.has(key)) key += '_';
    this.tokens.set(key, token);
    return { $token: key };
  }
}

/** Only the preview can tell whether a token's text is one item of a list, or `db-1, db-2`. */
const isOpaque = (value: unknown): boolean =>
  typeof value === 'string'
    ? Token.isUnresolved(value)
    : Tokenization.isResolvable(value) || Construct.isConstruct(value);

const isToken = (part: string): boolean => Token.isUnresolved(part) || Token.isUnresolved(Number(part));

/** Keeps tokens as they are, so that changing an object later does not change a construct that was given it. */
export function copyProps(value: unknown): unknown {
  if (Tokenization.isResolvable(value)) return value;
  if (Array.isArray(value)) return value.map(copyProps);
  return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([k, item]) => [k, copyProps(item)])) : value;
}

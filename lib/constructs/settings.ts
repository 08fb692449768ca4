import { Resource } from '@cdktf/provider-null/lib/resource';
import type { Construct } from 'constructs';
import type { z } from 'zod';
import { tokenKeys } from '../manifest/placeholders';
import { digest } from '../model/digest';
import { allSensitive, hasValues, valuesOf, withoutValues } from './job-values';
import { requireProvider } from './providers';
import { copyProps, Template } from './template';
import { shownJson } from './terraform-text';

export type SettingsKind = 'NodeGroup' | 'DrainPolicy' | 'MaintenanceJob' | 'NomadCluster';

export interface Settings {
  readonly kind: SettingsKind;
  readonly props: unknown;
}

const declared = new WeakMap<object, Settings>();

export const declaredSettings = (value: unknown): Settings | undefined => declared.get(value as object);

/** Checks a construct's props, and keeps them for the runs that are given the construct. */
export function declareSettings(owner: Construct, kind: SettingsKind, schema: z.ZodType, props: object): Template {
  const template = new Template(owner, schema, props);
  declared.set(owner, { kind, props: copyProps(props) });
  return template;
}

/** Adds a resource that does nothing but show the settings, so that a change appears once, on what changed. */
export function showSettings(owner: Construct, template: Template): void {
  requireProvider(owner, 'null');
  // One unknown value would hide the whole text, so each token has a trigger of its own.
  const values = template.expressions(template.data, (value) => {
    const json = `jsonencode(${value})`;
    return `length(${json}) > 16384 ? sha256(${json}) : ${json}`;
  });
  const named = (part: unknown): Record<string, string> =>
    Object.fromEntries(tokenKeys(part).map((key) => [`<${key}>`, values[key] ?? '']));
  const { data } = template;
  // A trigger that is gone shows what it was. So those that an earlier state has values in stay, and are sensitive.
  const settings: Record<string, string> = hasValues(data)
    ? { shown: shownJson(withoutValues(data)), ...allSensitive({ settings: digest(data), ...named(valuesOf(data)) }) }
    : { settings: shownJson(data) };
  new Resource(owner, 'Resource', { triggers: { ...named(data), ...settings } });
}

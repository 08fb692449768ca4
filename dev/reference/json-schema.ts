// The JSON Schema of a manifest: the zod schemas' shapes, the spellings that they take, and the props' comments.
import { isEqual, omit, uniqWith } from 'es-toolkit';
import { z } from 'zod';
import { MANIFEST_SCHEMAS } from '../../lib/manifest/manifest';
import { NOT_ONE_ITEM, spellingOf } from '../../lib/manifest/spelling';
import { KINDS, type Prop, propsOf, valueOf } from './props';

type Json = z.core.JSONSchema.JSONSchema;

const OF_MANIFESTS: Readonly<Record<string, string>> = {
  version: 'The format of the manifest.',
  kind: "'maintenance' runs a job on each drained node and returns it. 'drain' takes nodes out of service and holds them.",
};

/** Finds an object's interface by its keys, and so fails if a schema and its type have grown apart. */
function kindOf(keys: readonly string[]): string {
  const sorted = (names: readonly string[]): string[] =>
    names.filter((name) => name !== 'dependsOn' && !(name in OF_MANIFESTS)).sort();
  const kind = KINDS.find((each) => isEqual(sorted(propsOf(each).map(({ name }) => name)), sorted(keys)));
  if (!kind) throw new Error(`No interface in lib/manifest/props or lib/constructs has just ${keys.join(', ')}`);
  return kind;
}

function annotationsOf({ paragraphs, literal, otherwise }: Prop): Json {
  const description = [...paragraphs, ...(otherwise ? [`Default: ${otherwise}.`] : [])].join('\n\n');
  return { description, ...(literal && { default: valueOf(literal) }) };
}

export function manifestJsonSchema(): Json {
  const definitions: Record<string, Json> = {};

  /** Puts an object among the definitions. */
  const define = (object: Json, convert: (json: Json) => Json): Json => {
    const fields = Object.entries((object.properties ?? {}) as Record<string, Json>);
    const kind = kindOf(fields.map(([name]) => name));
    if (!definitions[kind]) {
      definitions[kind] = object;
      const described = fields.map(([name, field]) => {
        const prop = propsOf(kind).find((each) => each.name === name);
        const json = convert(field);
        // Beside a reference, everything else is ignored.
        const annotations = prop ? annotationsOf(prop) : { description: OF_MANIFESTS[name] };
        return [name, { ...annotations, ...(json.$ref ? { allOf: [json] } : json) }] as const;
      });
      const $schema = { description: 'Where an editor finds this schema.', type: 'string' } as const;
      object.properties = { ...('kind' in (object.properties ?? {}) && { $schema }), ...Object.fromEntries(described) };
    }
    return { $ref: `#/definitions/${kind}` };
  };

  const kinds = Object.entries(MANIFEST_SCHEMAS).map(([kind, schema]) => {
    const root = z.toJSONSchema(schema, {
      target: 'draft-7',
      io: 'input',
      override: ({ zodSchema, jsonSchema }) => void (jsonSchema.also ??= spellingOf(zodSchema)?.also),
    });
    const convert = (given: Json): Json => {
      const [only] = given.allOf ?? [];
      const ref = given.$ref ?? only?.$ref;
      if (ref) return convert((root.definitions as Record<string, Json>)[ref.replace(/.*\//, '')] ?? {});
      const json: Json = omit(given, ['also', 'default', 'readOnly', 'propertyNames', 'definitions', '$schema']);
      const forms = [...((given.also ?? []) as Json[])];
      if (json.anyOf) return anyOf(json.anyOf.map(convert));
      if (json.properties) return anyOf([define(json, convert), ...forms]);
      if (typeof json.additionalProperties === 'object') json.additionalProperties = convert(json.additionalProperties);
      if (json.items) {
        json.items = convert(json.items as Json);
        forms.push(json.items.$ref ? json.items : { ...json.items, not: { $ref: '#/definitions/NotOneItem' } });
      }
      return anyOf([json, ...forms]);
    };
    const named: Json = { anyOf: [{ const: kind }, ...(spellingOf(schema.shape.kind)?.also ?? [])] };
    return { named, then: convert(root) };
  });

  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A manifest of nomad-maintenance',
    type: 'object',
    required: ['kind'],
    properties: { kind: { description: OF_MANIFESTS.kind, anyOf: kinds.flatMap(({ named }) => named.anyOf ?? []) } },
    allOf: kinds.map(({ named, then }) => ({ if: { required: ['kind'], properties: { kind: named } }, then })),
    definitions: { ...definitions, NotOneItem: { type: 'string', pattern: NOT_ONE_ITEM } },
  };
}

const anyOf = (forms: Json[]): Json =>
  forms.length > 1
    ? {
        anyOf: uniqWith(
          forms.flatMap((form): Json[] => (form.anyOf && !form.not ? form.anyOf : [form])),
          isEqual,
        ),
      }
    : (forms[0] ?? {});

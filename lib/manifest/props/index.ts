// What users write. A prop is described here and nowhere else: `npm run reference` makes the manual's tables, the
// modules' descriptions and the JSON Schema from these comments. A table takes only the first paragraph.
export type * from './cluster';
export type * from './job';
export type * from './policy';
export type * from './run';
export type * from './selector';
export type * from './values';

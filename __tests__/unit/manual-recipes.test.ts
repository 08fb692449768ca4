import { parse } from 'yaml';
import { parseManifest } from '../../lib/manifest/manifest';
import { read } from '../support/examples';

const recipes = [...read('docs/recipes.md').matchAll(/^## (.+)\n(?:(?!## ).*\n)*?```yaml\n([^`]+)```/gm)].map(
  ([, title = '', yaml = '']) => ({ title, fields: parse(yaml) }),
);

test.each(recipes)('the recipe "$title" is a manifest, or can be added to the first', ({ title, fields }) => {
  const manifest = 'version' in fields ? fields : { ...recipes[0]!.fields, ...fields };
  expect(() => parseManifest(manifest, title)).not.toThrow();
});

test('no recipe is overlooked', () => {
  expect(recipes).toHaveLength(read('docs/recipes.md').split('```yaml').length - 1);
});

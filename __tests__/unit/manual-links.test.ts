import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { read } from '../support/examples';

const inDocs = readdirSync(join(PROJECT_ROOT, 'docs')).filter((name) => name.endsWith('.md'));
const PAGES = ['README.md', ...inDocs.map((name) => `docs/${name}`)];

const proseOf = (page: string) => read(page).replace(/^ *```.*?^ *```/gms, '');

const linksOn = (page: string) =>
  [...proseOf(page).matchAll(/\]\(([^)\s]+)[^)]*\)/g)]
    .map(([, link = '']) => link)
    .filter((link) => !/^\w+:/.test(link));

/** As GitHub makes them from the headings. */
const anchorsOn = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading = '']) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

function resolves(page: string, link: string) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(PROJECT_ROOT, target)) && (anchor === undefined || anchorsOn(target).includes(anchor));
}

test.each(PAGES)('every relative link in %s leads to a file, and to a heading that it has', (page) => {
  expect(linksOn(page).filter((link) => !resolves(page, link))).toEqual([]);
});

test('a missing file or heading would be noticed', () => {
  const links = ['policy.md#room', 'policy.md#roo', 'policies.md', '#room'];
  expect(links.map((link) => resolves('docs/cli.md', link))).toEqual([true, false, false, false]);
});

test('the README links to every page', () => {
  expect(linksOn('README.md')).toEqual(expect.arrayContaining(PAGES.slice(1)));
});

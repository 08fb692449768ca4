// Another test holds the tutorial to real output. So what other pages take from it is real too.
import { read } from '../support/examples';

test.each([['README.md', 'plan']])("what %s shows of %s is an excerpt of the tutorial's output", (page, verb) => {
  const output = new RegExp(`^\\$ nomad-maintenance ${verb} .*?(?=^\\$ |^\`\`\`)`, 'ms');
  const [excerpt = ''] = output.exec(read(page)) ?? [];
  let [rest = ''] = output.exec(read('docs/tutorial.md')) ?? [];

  expect(excerpt.trim()).toContain('\n');
  for (const part of excerpt.split(/^\.\.\.\n/m)) {
    expect(rest).toContain(part);
    rest = rest.slice(rest.indexOf(part) + part.length);
  }
});

test("each piece of a jobspec in the owners' guide is from the example that its section links to", () => {
  const unindented = (text: string) => text.replace(/^ +/gm, '');
  const pieces = read('docs/job-owners.md')
    .split(/^## /m)
    .flatMap((section) => {
      const [file = ''] = /examples\/nomad\/[\w.-]+/.exec(section) ?? [];
      return [...section.matchAll(/^```hcl\n(.*?)^```/gms)].map(([, piece = '']) => ({ file, piece }));
    });

  expect(new Set(pieces.map(({ file }) => file)).size).toBe(3);
  for (const { file, piece } of pieces) expect(unindented(read(file))).toContain(unindented(piece));
});

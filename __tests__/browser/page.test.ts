// The HTML page as Chromium shows it, served from loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { controllerPage, planPage } from '../../lib/report/page';
import {
  ENV_VALUE,
  hugeRun,
  launchChromium,
  LONG_PREFIX,
  overviewAt,
  reportPageOf,
  simulatedRoll,
  timelineOf,
} from '../support/pages';
import { HOSTILE, hugePlan, planWith, range, samplePlan, START } from '../unit/report-samples';

const NAME = '"><img src=/name onerror=alert(1)>';
const LINE = '</pre></details><script>alert(2)</script><link rel=stylesheet href=/line>&amp';

let browser: Browser;
let failed: Awaited<ReturnType<typeof simulatedRoll>>;
let long: typeof failed;
let served = '';
const requests: string[] = [];
const complaints: string[] = [];
const server = createServer((request, response) => {
  // The controller's page asks for itself again.
  if (!request.url!.startsWith('/?open=')) requests.push(request.url!);
  response.writeHead(200, { 'content-type': 'text/html' }).end(served);
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  browser = await launchChromium();
  failed = await simulatedRoll({ name: NAME, failure: LINE });
  long = await simulatedRoll({ prefix: LONG_PREFIX });
});
afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
afterAll(async () => {
  server.close();
  await browser.close();
});

async function open(html: string, options: BrowserContextOptions = {}): Promise<Page> {
  served = html;
  requests.length = complaints.length = 0;
  const page = await browser.newPage(options);
  page.setDefaultTimeout(120_000);
  page.on('console', (message) => complaints.push(message.text()));
  page.on('dialog', (dialog) => (complaints.push(`dialog ${dialog.message()}`), void dialog.dismiss()));
  await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  return page;
}

/** What a reader sees: nothing that is folded. */
const seen = (page: Page) => page.evaluate<string>('document.body.innerText');
const rowOf = (page: Page, label: string) =>
  page.locator('.row').filter({ has: page.getByText(label, { exact: true }) });
const overflows = (page: Page) => page.evaluate('document.documentElement.scrollWidth > innerWidth');

async function expectInert(page: Page): Promise<void> {
  expect(await page.locator('main script, img, body link, body style, [onerror], [style]').count()).toBe(0);
  expect({ requests, complaints }).toEqual({ requests: ['/'], complaints: [] });
}

test("a failure shows its cause, its log and the way on, and HTML in a node's name or log stays text", async () => {
  const html = reportPageOf(failed.events);
  const page = await open(html);

  const text = await seen(page);
  for (const part of ['Halted', NAME, 'code 100', `script | ${LINE}`, 'nomad-maintenance retry monthly']) {
    expect(text).toContain(part);
  }
  expect(await page.locator('summary.row > :first-child').first().textContent()).toBe(NAME);
  expect(html).not.toContain(ENV_VALUE);
  expect(await page.locator('script').count()).toBe(0);
  await expectInert(page);
});

test('a plan shows what runs, what goes down and each node under its wave, but no value of env', async () => {
  const html = planPage([failed.plan]);
  const page = await open(html);

  expect(await seen(page)).toMatch(/8 nodes in 4 waves.*default\/ledger.*dist-upgrade.*MIRROR_PASSWORD/s);
  expect(html).not.toContain(ENV_VALUE);
  for (const { number, nodes } of failed.plan.waves) {
    const tick = (await page.locator('.axis').first().getByText(String(number)).boundingBox())!;
    for (const { name } of nodes) {
      const bar = (await rowOf(page, name).locator('rect').boundingBox())!;
      expect(Math.abs(bar.x + bar.width / 2 - (tick.x + tick.width / 2))).toBeLessThan(2);
    }
  }
  await expectInert(page);
});

test("no text from the cluster becomes markup in a plan or on the controller's page", async () => {
  const runs = HOSTILE.map((text) => ({
    name: text,
    state: 'halted' as const,
    why: text,
    remedy: text,
    revision: text,
  }));
  const overview = { leads: false, leader: LINE, trouble: NAME, runs };
  for (const html of [planPage(HOSTILE.map(planWith)), controllerPage(overview, new Map(), { now: START })]) {
    const page = await open(html);
    expect(await page.locator('article').count()).toBe(HOSTILE.length);
    expect(await seen(page)).toContain('</details><img src=x onerror=alert(1)>');
    expect(html).not.toMatch(/[\u202e\u2066]|##\[/);
    await expectInert(page);
  }
});

test.each([
  ['a saved page', planPage([samplePlan()])],
  ["the controller's page", controllerPage(overviewAt(START), new Map(), { now: START })],
])('markup that did get into %s would neither run nor load', async (_, html) => {
  const page = await open(html.replace('<main>', `<main>${NAME}${LINE}`));
  expect(requests).toEqual(['/']);
  expect(complaints.filter((each) => !each.includes('Content Security Policy'))).toEqual([]);
  expect(await page.locator('main script').count()).toBe(1);
});

test('the keyboard reaches a node, and opens its log', async () => {
  const page = await open(reportPageOf(failed.events));
  expect(await seen(page)).not.toContain('12 upgraded');

  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);

  expect(await page.innerText(':focus')).toContain('worker-1');
  expect(await seen(page)).toContain('12 upgraded');
});

/** WCAG's measure, of a colour such as `rgb(1, 2, 3)`. */
function luminance(colour: string): number {
  const [r = 0, g = 0, b = 0] = colour
    .match(/\d+/g)!
    .map((value) => Number(value) / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

test.each(['light', 'dark'] as const)('in %s, all text stands out from its background', async (colorScheme) => {
  const timelines = new Map([['gpu-drivers', timelineOf(failed.events)]]);
  const page = await open(controllerPage(overviewAt(START), timelines, { now: START }), { colorScheme });
  const pairs = await page.evaluate<string[][]>(`[...document.querySelectorAll('main *')]
    .filter((element) => [...element.childNodes].some((child) => child.nodeType === Node.TEXT_NODE))
    .map((element) => {
      let behind = element;
      while (getComputedStyle(behind).backgroundColor === 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
      return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
    })`);

  expect(pairs.length).toBeGreaterThan(50);
  for (const [text = 0, behind = 0] of pairs.map((pair) => pair.map((colour) => luminance(colour) + 0.05))) {
    expect(colorScheme === 'dark' ? text / behind : behind / text).toBeGreaterThanOrEqual(4.5);
  }
});

/** The characters of each element that are drawn inside it and on the screen, as lines. */
const linesOf = (page: Page, selector: string) =>
  page.evaluate<string[][]>(`[...document.querySelectorAll('${selector}')].map((element) => {
    const box = element.getBoundingClientRect();
    const lines = new Map();
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      for (let i = 0; i < text.length; i++) {
        const range = new Range();
        range.setStart(text, i);
        range.setEnd(text, i + 1);
        const { right, bottom } = range.getBoundingClientRect();
        if (right > Math.min(box.right, innerWidth) + 1 || bottom > box.bottom + 3) continue;
        lines.set(bottom, (lines.get(bottom) ?? '') + text.data[i]);
      }
    }
    return [...lines.values()];
  })`);

describe.each([340, 1100])('on a screen of %i pixels', (width) => {
  const viewport = { width, height: 700 };
  const names = range(8).map((n) => LONG_PREFIX + n);

  test('names that differ only at their end are shown whole, and nothing sticks out', async () => {
    const overview = { leads: true, runs: [{ name: 'x'.repeat(120), state: 'running' as const }] };
    const controller = controllerPage(overview, new Map([['x'.repeat(120), timelineOf(long.events)]]), { now: START });
    for (const html of [reportPageOf(long.events), planPage([long.plan]), controller]) {
      const page = await open(html.replaceAll('<details', '<details open'), { viewport });
      const labels = (await linesOf(page, '.row > :first-child')).map((lines) => lines.join(''));
      expect(labels).toEqual(expect.arrayContaining(names));
      expect(await overflows(page)).toBe(false);
    }
  });

  test('no word of a table is broken', async () => {
    for (const html of [controllerPage(overviewAt(START), new Map(), { now: START }), planPage([samplePlan()])]) {
      const page = await open(html.replaceAll('<details', '<details open'), { viewport });
      const cells = await linesOf(page, 'td');
      expect(cells.length).toBeGreaterThan(10);
      expect(cells.flatMap((lines) => lines.slice(0, -1)).filter((line) => /\w$/.test(line))).toEqual([]);
    }
  });
});

test("the controller's page shows what needs a person first, then the run that is going on", async () => {
  const now = failed.events.find((event) => event.type === 'log')!.time + 5000;
  const timelines = new Map([['monthly', timelineOf(failed.events.filter(({ time }) => time <= now))]]);
  const page = await open(controllerPage(overviewAt(now), timelines, { now }));

  expect(await page.locator('h2').allInnerTexts()).toEqual(['gpu-drivers', 'monthly', 'kernel']);
  expect(await seen(page)).toMatch(
    /1 run cannot go on.*retry gpu-drivers gpu-2.*wave 1 of 4.*Reading package.*2 in a row/s,
  );
  expect(await rowOf(page, 'worker-1').innerText()).toContain('running the job');
  expect(await rowOf(page, 'worker-8').innerText()).toContain('waiting');
});

describe('with 10,000 nodes', () => {
  const height = (page: Page) => page.evaluate<number>('document.body.scrollHeight');

  test('a report opens on the nodes that failed, and any other is three steps away', async () => {
    const page = await open(reportPageOf(hugeRun([4321, 9990])));
    expect(await seen(page)).toMatch(/9998 done, 2 failed.*worker-4321.*No space left.*worker-9990/s);
    expect(await height(page)).toBeLessThan(2000);

    for (const label of ['worker-7002 to worker-8001', 'worker-7702 to worker-7801', 'worker-7777']) {
      // Playwright's own selectors take minutes on a page of this size.
      await page.evaluate(
        `[...document.querySelectorAll('summary')].find((row) => row.firstChild.textContent === '${label}').focus()`,
      );
      await page.keyboard.press('Enter');
    }

    expect(await seen(page)).toMatch(/worker-7777.*Node \w+, wave 195.*12 upgraded/s);
  });

  test('a plan is as short, and marks the one wave that does not fit', async () => {
    const plan = hugePlan(40);
    const waves = plan.waves.map((wave) => ({ ...wave, room: { ...wave.room, fits: wave.number !== 130 } }));
    const page = await open(planPage([{ ...plan, waves }]));
    expect(await height(page)).toBeLessThan(2500);
    expect(await page.locator('summary:has(rect.bad):visible').allInnerTexts()).toEqual([
      expect.stringContaining('ip-10-0-5040.eu-central-1.compute.internal to ip-10-0-6039.'),
    ]);
    expect(await seen(page)).toContain('does not fit');
  });
});

// The controller's page as Chromium follows it, served by the controller's own site.
import type { Server } from 'node:http';
import type { Browser, Page } from 'playwright-core';
import { openSite } from '../../lib/cli/serve/site';
import type { Overview, RunOverview } from '../../lib/model/controller';
import type { EventBody, RunEvent } from '../../lib/model/events';
import { Timeline } from '../../lib/report/page';
import { REFRESH_MS } from '../../lib/report/page/script';
import { launchChromium } from '../support/pages';
import { storyOf } from '../support/made-up-story';
import { HOSTILE, node, range } from '../unit/report-samples';

const RUNNING: RunOverview = { name: 'monthly', state: 'running' };

let browser: Browser;
let server: Server;
let timeline: Timeline;
let events: RunEvent[];
let controller: { overview: Overview; healthy: boolean };
const complaints: string[] = [];

beforeAll(async () => void (browser = await launchChromium()));
beforeEach(() => {
  timeline = new Timeline();
  events = [];
  controller = { overview: { leads: true, runs: [RUNNING] }, healthy: true };
  complaints.length = 0;
});
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  server.close().closeAllConnections();
});
afterAll(() => browser.close());

function happen(event: EventBody): void {
  events.push({ ...event, time: Date.now() });
  timeline.add(events.at(-1)!);
}
const start = (n: number) => happen({ type: 'step', step: 'job', nodes: [node(n)] });
const print = (n: number, line: string) => happen({ type: 'log', node: node(n), task: 'script', line });
const end = (n: number, result: 'done' | 'failed' = 'done') =>
  happen({ type: 'node', node: { ...node(n), result, message: `it is ${result} with worker-${n}` } });

async function serve(listen = '127.0.0.1:0'): Promise<string> {
  const page = async () => {
    timeline.tell(storyOf(events), true);
    return { overview: controller.overview, timelines: new Map([['monthly', timeline]]) };
  };
  const site = await openSite(listen, { controller, page });
  server = site.server;
  return site.url;
}

async function open(path = '', options: Parameters<Browser['newPage']>[0] = {}): Promise<Page> {
  const url = await serve();
  const page = await browser.newPage(options);
  page.setDefaultTimeout(120_000);
  page.on('console', (message) => complaints.push(message.text()));
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('dialog', (dialog) => (complaints.push(dialog.message()), void dialog.dismiss()));
  await page.goto(url + path);
  return page;
}

/** Without the wait for the page's timer, and ends once it shows what the controller has now. */
async function update(page: Page): Promise<void> {
  const leader = `mark-${Math.random()}`;
  controller.overview = { ...controller.overview, leads: false, leader };
  await page.evaluate("dispatchEvent(new Event('visibilitychange'))");
  await page.getByText(leader).waitFor();
}

const seen = (page: Page) => page.evaluate<string>('document.body.innerText');
const row = (page: Page, label: string) => page.locator('summary').getByText(label, { exact: true });

test.each(['', '?refresh#run-1'])('at /%s it stays current by itself, and an open row stays open', async (path) => {
  [1, 2].forEach(start);
  const page = await open(path);
  await row(page, 'worker-2').click();

  end(1);
  print(2, 'the next line');
  await page
    .locator('.detail')
    .getByText('the next line')
    .waitFor({ timeout: REFRESH_MS + 60_000 });

  expect(await page.locator('details[open] > summary > :first-child').allInnerTexts()).toEqual(['worker-2']);
  expect(await page.innerText(':focus')).toContain('worker-2');
  expect(complaints).toEqual([]);
});

test('a node that fails opens once, and stays closed when the reader has closed it', async () => {
  [1, 2].forEach(start);
  const page = await open();
  end(2, 'failed');
  await update(page);
  expect(await seen(page)).toContain('it is failed with worker-2');

  await row(page, 'worker-2').click();
  await update(page);
  expect(await seen(page)).not.toContain('it is failed with worker-2');
});

test('in a large fleet, any node can be opened, and stays in sight when it moves to another block', async () => {
  range(3000).forEach(start);
  range(2990).forEach((n) => end(n));
  const page = await open();
  for (const label of ['worker-1 to worker-1000', 'worker-701 to worker-800', 'worker-777', 'worker-2995'])
    await row(page, label).click();

  end(2995);
  await update(page);
  await update(page);

  expect(await seen(page)).toMatch(/it is done with worker-777.*it is done with worker-2995/s);
  expect(await page.locator('.row').count()).toBeLessThan(300);
  expect(complaints).toEqual([]);
});

test('without scripts, a link leads to the nodes of a block', async () => {
  range(150).forEach((n) => (start(n), end(n)));
  const page = await open('', { javaScriptEnabled: false });
  await row(page, 'worker-101 to worker-150').click();
  await page.locator('[open] > .absent').click();
  await row(page, 'worker-125').waitFor();
});

test("a link to a run leads there when the runs' order has changed", async () => {
  const page = await open();
  const link = await page.getByRole('link', { name: 'monthly' }).getAttribute('href');
  controller.overview = { leads: true, runs: [RUNNING, { name: 'urgent', state: 'halted' }] };
  await update(page);
  expect(await page.locator('h2').allInnerTexts()).toEqual(['urgent', 'monthly']);
  expect(await page.innerText(`${link} h2`)).toBe('monthly');
  expect(await page.title()).toContain('urgent halted');
});

test('what an update brings stays text', async () => {
  start(1);
  const page = await open();
  await row(page, 'worker-1').click();
  for (const text of [...HOSTILE, '</main><script>alert(1)</script>']) print(1, text);
  controller.overview = { leads: true, runs: [RUNNING, ...HOSTILE.map((name) => ({ ...RUNNING, name }))] };
  await update(page);

  expect(await seen(page)).toContain('</main><script>alert(1)</script>');
  expect(await page.locator('main script, img, [onerror]').count()).toBe(0);
  expect(complaints).toEqual([]);
});

test('it says when the controller does not answer, and goes on when it is back', async () => {
  const page = await open();
  expect(await page.getByRole('alert').count()).toBe(0);
  server.close().closeAllConnections();
  await page.getByRole('alert').waitFor();
  expect(await seen(page)).toMatch(/out of date.*monthly/s);

  await serve(new URL(page.url()).host);
  await update(page);
  expect(await page.getByRole('alert').count()).toBe(0);
});

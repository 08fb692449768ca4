// The built controller's page in Chromium, while it rolls a real cluster.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launchChromium } from '../support/pages';
import { spawnCli } from '../support/cli';
import { useCluster } from '../support/real';
import { command, maintenance, NAME, nodeNames, QUICK } from '../support/runs';

const real = useCluster({ clients: 2 });

test('the printed address follows a run through a pause to its outputs, and keeps a row open', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const flag = join(work.dir, 'go-on');
  const script = `until test -f ${flag}; do sleep 0.2; done; echo kernel=6.1 >> "$MAINTENANCE_OUTPUT"`;
  const source = maintenance(nodeNames(2), { script }, { runBy: 'controller' });
  const controller = spawnCli(cluster, ['serve', '--listen', '127.0.0.1:0', source]);
  const [url] = /http:\S+/.exec(await controller.waitForLine(/the page is at/))!;
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(90_000);
    await page.goto(url);
    const busy = page.locator('summary.row', { hasText: 'running the job' });
    await busy.click();
    const name = await busy.locator('span').first().innerText();
    await page.getByText('it should end').or(page.getByText('past its estimated end')).waitFor();

    await command(cluster, ['pause', NAME]);
    await page.locator('.verdict', { hasText: 'Pausing' }).waitFor();
    writeFileSync(flag, '');
    await page.locator('.verdict', { hasText: 'Paused' }).waitFor();
    await command(cluster, ['resume', NAME]);
    await page.locator('.verdict', { hasText: 'Done' }).waitFor();

    expect(await page.locator('details[open] > .row > :first-child').allInnerTexts()).toEqual([name]);
    expect(await page.innerText('main')).toMatch(/kernel=6\.1.*default\/web.*kernel\s+6\.1\s+node-1, node-2/s);
  } finally {
    await browser.close();
  }
});

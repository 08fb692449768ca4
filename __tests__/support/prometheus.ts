// A real Prometheus on loopback, with one alert that a test can make fire.
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { waitFor } from '../../dev/cluster';
import { freePort } from '../../dev/cluster/ports';
import { toolchain } from '../../dev/toolchain';
import { Running, type Target } from './cli-process';

export const FIRING = 'ALERTS{alertstate="firing"}';

const RULES = {
  groups: [{ name: 'test', rules: [{ alert: 'ErrorsHigh', expr: 'errors > 0', labels: { severity: 'page' } }] }],
};

/** It ends with the test's commands. */
export async function startPrometheus(target: Target) {
  let errors = 0;
  const exporter = createServer((_, response) => response.end(`errors ${errors}\n`)).unref();
  await once(exporter.listen(0, '127.0.0.1'), 'listening');
  const dir = mkdtempSync(join(target.dir, 'prometheus-'));
  const config = {
    global: { scrape_interval: '300ms', evaluation_interval: '300ms' },
    rule_files: ['rules.json'],
    scrape_configs: [
      { job_name: 'app', static_configs: [{ targets: [`127.0.0.1:${(exporter.address() as AddressInfo).port}`] }] },
    ],
  };
  writeFileSync(join(dir, 'rules.json'), JSON.stringify(RULES));
  writeFileSync(join(dir, 'prometheus.yml'), JSON.stringify(config));
  const listen = `127.0.0.1:${await freePort()}`;
  const running = new Running(target, toolchain.program('prometheus'), [`--web.listen-address=${listen}`], {
    cwd: dir,
  });
  void running.done.finally(() => exporter.close().closeAllConnections());

  const address = `http://${listen}`;
  const found = async (query: string) => {
    const response = await fetch(`${address}/api/v1/query?query=${encodeURIComponent(query)}`);
    return ((await response.json()) as { data: { result: unknown[] } }).data.result.length > 0;
  };
  await waitFor('Prometheus to scrape', () => found('errors'));
  return {
    address,
    running,
    async setAlert(firing: boolean) {
      errors = Number(firing);
      await waitFor('the alert to change', async () => (await found(FIRING)) === firing);
    },
  };
}

import { Controller } from '../../controller/controller';
import type { Host } from '../../controller/host';
import { Onlooker } from '../../controller/onlooker';
import type { Services } from '../../executor/services';
import { EXIT_CODES } from '../../model/events';
import { hideValuesOf } from '../../model/secrets';
import { carryOut } from '../carry-out';
import { connect } from '../invocation';
import { announce } from '../notify';
import type { ConnectionOptions } from '../options';
import { pageOf } from '../serve/pages';
import { log, Passes } from '../serve/passes';
import { allowancesOf, readSources, type AllowOptions } from '../serve/settings';
import { openSite } from '../serve/site';
import { cancellable } from '../signals';

interface Options extends ConnectionOptions, AllowOptions {
  readonly listen: string;
  readonly showOutput?: boolean;
  readonly verbose?: boolean;
}

export async function serveCommand(paths: readonly string[], options: Options): Promise<number> {
  const allowances = allowancesOf(options);
  const sources = readSources(paths);
  const [first] = sources;
  const target = { cluster: first?.manifest.cluster ?? {}, baseDir: first?.baseDir };
  const passes = new Passes(options);

  const serve = async (own: Services): Promise<void> => {
    const host: Host = {
      ...{ own, sources, allowances, log },
      allocation: process.env.NOMAD_ALLOC_ID,
      connect: ({ manifest, baseDir = target.baseDir }, signal, use) => {
        hideValuesOf(manifest);
        return connect({ ...target, baseDir, needsConsul: manifest.policy.consulMaintenance }, options, signal, use);
      },
      carryOut: (services, manifest, manner, isNews) => {
        passes.keepOnly(controller.overview.runs);
        return passes.follow(manifest, services.emit, (emit) =>
          carryOut({ ...services, emit }, manifest, { ...manner, isNews }),
        );
      },
      announce: async (manifest, occasion, text) => {
        for (const { message } of await announce(manifest, occasion, text)) log(message, manifest.name);
      },
    };
    const controller = new Controller(host);
    const uses = { controller, onlooker: new Onlooker(own, controller), passes: passes.timelines };
    const { server, url } = await openSite(options.listen, { controller, page: () => pageOf(uses) });
    controller.page = url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${own.who.host}:`);
    log(`the page is at ${url}`);
    await controller.serve().finally(() => server.close().closeAllConnections());
  };
  await cancellable({ notice: log, close: () => undefined }, (signal) => connect(target, options, signal, serve));
  return EXIT_CODES.done;
}

import schema from '../../../manifest.schema.json';
import { EXIT_CODES } from '../../model/events';

export function schemaCommand(): Promise<number> {
  process.stdout.write(`${JSON.stringify(schema, null, 2)}\n`);
  return Promise.resolve(EXIT_CODES.done);
}

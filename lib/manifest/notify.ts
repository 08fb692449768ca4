import { z } from 'zod';
import { OCCASIONS } from '../model/events';
import { variableName } from './values';

export const notifySchema = z
  .array(
    z.strictObject({
      urlEnv: variableName('URL'),
      on: z
        .array(z.enum(OCCASIONS))
        .min(1, 'must name an occasion; leave it out for all')
        .readonly()
        .default(OCCASIONS),
      output: z.boolean().optional(),
    }),
  )
  .readonly();

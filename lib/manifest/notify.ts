import { z } from 'zod';
import { OCCASIONS } from '../model/events';
import { spelt, textsLike, anyCase } from './spelling';
import { variableName } from './values';

const WITH_COMMAS = textsLike(`${anyCase(OCCASIONS)}(?:, *${anyCase(OCCASIONS)})+`, (all) => all.split(/, */));

export const notifySchema = z
  .array(
    z.strictObject({
      urlEnv: variableName('URL'),
      on: spelt(z.array(z.enum(OCCASIONS)), WITH_COMMAS)
        .min(1, 'must name an occasion; leave it out for all')
        .readonly()
        .default(OCCASIONS),
      output: z.boolean().optional(),
    }),
  )
  .readonly();

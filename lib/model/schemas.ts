import { z } from 'zod';

/** For data that a program wrote. It stops at the first bad item, where `z.array` would keep a complaint about each. */
export const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.array(z.unknown()).transform((items, context) => {
    const read: T[] = [];
    for (const each of items) {
      const { success, data, error } = item.safeParse(each);
      if (!success) {
        const { path = [], message } = error.issues[0] ?? {};
        context.addIssue({ code: 'custom', path: [read.length, ...path], message });
        return z.NEVER;
      }
      read.push(data);
    }
    return read;
  });

import type { ZodType } from 'zod';
import type { Variables } from '../clients/variables';
import type { NodeRef } from '../model/cluster';
import { digest, slug } from '../model/digest';
import type { Debt, NodeRecord, Progress, RunRecord, SurgeRecord } from '../model/progress';
import { clip } from '../model/words';
import { abortRecord, debtRecord, decode, nodeRecord, runRecord, surgeRecord } from './formats';
import { MAX_ENTRY_BYTES, Pages } from './pages';

export const folderOf = (name: string): string => `runs/${slug(name)}`;

const debtKey = ({ job, group, scope }: Omit<Debt, 'healthy'>): string => `debt:${digest([job, group, scope])}`;
const surgeKey = (job: string): string => `surge:${digest(job)}`;

/** One name's records. A change shows here at once; its promise resolves when it would survive a crash. */
export class Ledger implements Progress {
  run?: RunRecord;
  abort?: Progress['abort'];
  readonly nodes = new Map<string, NodeRecord>();
  readonly debts = new Map<string, Debt>();
  readonly surges = new Map<string, SurgeRecord>();
  readonly pages: Pages;

  constructor(
    readonly name: string,
    variables: Variables,
  ) {
    this.pages = new Pages(variables, folderOf(name), name, (key, value) => this.take(key, value));
  }

  /** Fields that are `undefined` in `change` are removed. */
  update({ id, name }: NodeRef, change: Partial<NodeRecord>): Promise<void> {
    return this.write(`node:${id}`, { state: 'pending', ...this.nodes.get(id), id, name: clip(name, 100), ...change });
  }

  forget({ id }: NodeRef): Promise<void> {
    return this.write(`node:${id}`, undefined);
  }

  setRun(run: RunRecord): Promise<void> {
    return this.write('run', run);
  }

  setAbort(abort: Progress['abort']): Promise<void> {
    return this.write('abort', abort);
  }

  debt(of: Omit<Debt, 'healthy'>): Debt | undefined {
    return this.debts.get(debtKey(of));
  }

  setDebt(debt: Debt): Promise<void> {
    return this.write(debtKey(debt), debt);
  }

  clearDebt(debt: Debt): Promise<void> {
    return this.write(debtKey(debt), undefined);
  }

  setSurge(surge: SurgeRecord): Promise<void> {
    return this.write(surgeKey(surge.job), surge);
  }

  clearSurge({ job }: SurgeRecord): Promise<void> {
    return this.write(surgeKey(job), undefined);
  }

  private write(key: string, record: object | undefined): Promise<void> {
    const json = record && encode(record);
    this.take(key, json);
    return this.pages.write(key, json);
  }

  private take(key: string, json: string | undefined): void {
    const read = <T>(schema: ZodType<T>): T | undefined =>
      json === undefined ? undefined : decode(schema, json, `${key} of ${folderOf(this.name)}`);
    const put = <T>(map: Map<string, T>, id: string, record: T | undefined): void =>
      void (record ? map.set(id, record) : map.delete(id));
    if (key === 'run') this.run = read(runRecord);
    else if (key === 'abort') this.abort = read(abortRecord);
    else if (key.startsWith('node:')) put(this.nodes, key.slice('node:'.length), read(nodeRecord));
    else if (key.startsWith('debt:')) put(this.debts, key, read(debtRecord));
    else if (key.startsWith('surge:')) put(this.surges, key, read(surgeRecord));
  }
}

/** Only a message can be long, and it is cut to fit. */
function encode(record: { readonly message?: string }): string {
  const json = JSON.stringify(record);
  const { message = '' } = record;
  if (Buffer.byteLength(json) <= MAX_ENTRY_BYTES || message.length < 20) return json;
  return encode({ ...record, message: clip(message, Math.min(500, Math.floor(message.length * 0.8))) });
}

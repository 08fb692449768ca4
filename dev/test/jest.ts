// Runs one process of jest, and reads what came of it.
import { type Ended, type NodeOptions, runNode } from './process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { execaSync } from 'execa';
import { PROJECT_ROOT } from '../toolchain';

export interface FileResult {
  readonly file: string;
  readonly ms: number;
  readonly broken: boolean;
  /** The full names of its tests. */
  readonly passed: readonly string[];
  readonly failed: readonly string[];
}

export interface JestResult extends Ended {
  readonly files: readonly FileResult[];
}

interface Report {
  readonly testResults: readonly {
    readonly name: string;
    readonly status: string;
    readonly startTime: number;
    readonly endTime: number;
    readonly assertionResults: readonly { readonly fullName: string; readonly status: string }[];
  }[];
}

const JEST = require.resolve('jest/bin/jest');

const nameOf = (path: string): string => relative(join(PROJECT_ROOT, '__tests__'), path).replace(/\.test\.ts$/, '');

export function listTestFiles(): string[] {
  const { stdout } = execaSync(process.execPath, [JEST, '--listTests', '--json'], {
    cwd: PROJECT_ROOT,
  });
  return (JSON.parse(stdout) as string[]).map(nameOf);
}

export async function jest(args: readonly string[], options: NodeOptions): Promise<JestResult> {
  const dir = mkdtempSync(join(tmpdir(), 'jest-result-'));
  const file = join(dir, 'result.json');
  const ended = await runNode([JEST, '--json', `--outputFile=${file}`, ...args], options);
  const report = existsSync(file) ? (JSON.parse(readFileSync(file, 'utf8')) as Report) : undefined;
  rmSync(dir, { recursive: true });
  return { ...ended, files: report?.testResults.map(fileResult) ?? [] };
}

function fileResult({ name, status, startTime, endTime, assertionResults }: Report['testResults'][number]): FileResult {
  const that = (wanted: string): string[] =>
    assertionResults.filter((test) => test.status === wanted).map((test) => test.fullName);
  const broken = status === 'failed';
  return { file: nameOf(name), ms: endTime - startTime, broken, passed: that('passed'), failed: that('failed') };
}

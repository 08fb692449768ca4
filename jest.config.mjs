import { existsSync, readFileSync } from 'node:fs';

const read = (file) => JSON.parse(readFileSync(new URL(file, import.meta.url), 'utf8'));

// Jest runs CommonJS, so packages that are ES modules are compiled like our own code.
const esModules = Object.keys(read('package-lock.json').packages)
  .filter((path) => path && existsSync(new URL(path, import.meta.url)))
  .filter((path) => read(`${path}/package.json`).type === 'module');

const swc = [
  '@swc/jest',
  { jsc: { target: 'es2022', transform: { react: { runtime: 'automatic', importSource: 'preact' } } } },
];

const project = (name, extra = {}) => ({
  displayName: name,
  testMatch: [`<rootDir>/__tests__/${name}/**/*.test.ts`],
  transform: { '\\.tsx?$': swc, '/node_modules/.*\\.m?js$': swc },
  transformIgnorePatterns: [`^(?!.*/(${esModules.join('|')})/).*/node_modules/`],
  moduleNameMapper: { '^cdktf-nomad-maintenance$': '<rootDir>/lib/index.ts' },
  modulePathIgnorePatterns: ['<rootDir>/.toolchain', '<rootDir>/dist'],
  ...extra,
});

export default {
  // Each integration test file starts a cluster of its own. dev/test/main.ts decides what runs side by side.
  maxWorkers: 1,
  testTimeout: 240_000,
  projects: [project('unit'), project('simulation'), project('integration'), project('browser'), project('host')],
};

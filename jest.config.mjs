const project = (name, extra = {}) => ({
  displayName: name,
  testMatch: [`<rootDir>/__tests__/${name}/**/*.test.ts`],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  moduleNameMapper: { '^cdktf-nomad-maintenance$': '<rootDir>/lib/index.ts' },
  modulePathIgnorePatterns: ['<rootDir>/.toolchain', '<rootDir>/dist'],
  ...extra,
});

export default {
  // Each integration test file starts a cluster of its own. dev/test.ts decides what runs side by side.
  maxWorkers: 1,
  testTimeout: 240_000,
  projects: [project('unit'), project('simulation'), project('integration'), project('host')],
};

import js from '@eslint/js';
import tseslint from 'typescript-eslint';

// What each layer of lib/ may import. Imports go one way; docs/architecture.md has the picture.
const layers = {
  model: [],
  manifest: ['model'],
  constructs: ['manifest', 'model'],
  scripts: ['model'],
  planner: ['manifest', 'model', 'scripts'],
  clients: ['model'],
  cluster: ['clients', 'model'],
  journal: ['clients', 'model'],
  executor: ['manifest', 'model', 'scripts', 'planner', 'clients', 'cluster', 'journal'],
  report: ['model'],
  controller: ['manifest', 'model', 'planner', 'clients', 'journal', 'executor'],
  cli: ['manifest', 'model', 'scripts', 'planner', 'clients', 'cluster', 'journal', 'executor', 'report', 'controller'],
};

const layerRules = Object.entries(layers).map(([layer, allowed]) => {
  const barred = Object.keys(layers).filter((other) => other !== layer && !allowed.includes(other));
  const patterns = [{ regex: `^(\\.\\./)+(${barred.join('|')})/`, message: `${layer}/ may import: ${allowed}` }];
  if (layer !== 'constructs') {
    patterns.push({ regex: '^(cdktf|constructs|@cdktf/.*)$', message: 'only constructs/ knows cdktf' });
  }
  return { files: [`lib/${layer}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
});

export default tseslint.config(
  { ignores: ['dist', '.toolchain', 'cdktf.out', 'coverage'] },
  js.configs.recommended,
  ...tseslint.configs.recommended,
  {
    files: ['**/*.mjs', '**/*.cjs', '**/*.js'],
    languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } },
  },
  {
    files: ['lib/**/*.{ts,tsx}', 'dev/**/*.ts', 'main.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      eqeqeq: 'error',
    },
  },
  {
    // These run on the clock that they are given, so that the simulator can run them on virtual time.
    files: ['lib/{planner,cluster,journal,executor,controller}/**'],
    rules: {
      'no-restricted-globals': ['error', 'setTimeout', 'setInterval', 'process', 'console'],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
  {
    files: ['lib/**'],
    ignores: ['lib/executor/cordons/cordons.ts'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MemberExpression[property.name=/^(setEligible|startDrain|endDrain)$/]',
          message: "only executor/cordons/cordons.ts changes a node's eligibility or drain",
        },
      ],
    },
  },
  ...layerRules,
);

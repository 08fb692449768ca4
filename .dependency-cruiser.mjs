// ESLint holds the layers. This holds that nothing in them imports itself by a detour, not even for a type.
export default {
  forbidden: [
    { name: 'file-cycle', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'folder-cycle',
      severity: 'error',
      scope: 'folder',
      from: { path: '^lib/executor/' },
      to: { circular: true },
    },
  ],
  options: { includeOnly: '^lib/', tsPreCompilationDeps: true },
};

import { uniq } from 'es-toolkit';
import semver from 'semver';
import { jobDocument } from '../../lib/clients/job-document';
import { JOB_FIELDS, type Answers } from '../../lib/clients/job-fields';
import { summarizeJob } from '../../lib/clients/job-summary';
import { NOMAD_VERSIONS, useCluster } from '../support/real';

const rack = { LTarget: '${meta.rack}', Operand: '=', RTarget: 'r1' };
const placing = { Constraints: [rack], Affinities: [{ ...rack, Weight: 50 }] };
const Spreads = [{ Attribute: '${node.datacenter}', Weight: 50, SpreadTarget: [{ Value: 'dc1', Percent: 50 }] }];
const Checks = [
  { Name: 'up', Type: 'tcp', PortLabel: 'http', Interval: 5e9, Timeout: 1e9, CheckRestart: { Limit: 3 } },
];
const container = { Driver: 'docker', Config: { image: 'none' } };

/** It has each block whose fields are answered one by one. No client runs it, and Nomad 1.6 drops what it does not know. */
const Job = {
  ID: 'all',
  ...placing,
  Spreads,
  Update: { Canary: 1 },
  TaskGroups: [
    {
      Name: 'main',
      ...placing,
      Spreads,
      Migrate: { MinHealthyTime: 30e9 },
      Consul: {},
      Disconnect: { Replace: false },
      EphemeralDisk: { Migrate: true },
      Volumes: { data: { Name: 'data', Type: 'host', Source: 'data' } },
      Networks: [
        { Mode: 'bridge', DynamicPorts: [{ Label: 'http' }], ReservedPorts: [{ Label: 'fixed', Value: 8080 }] },
      ],
      Services: [{ Name: 'meshed', PortLabel: '8080', Connect: { SidecarService: {} } }],
      Tasks: [
        {
          Name: 'work',
          ...container,
          ...placing,
          Consul: {},
          VolumeMounts: [{ Volume: 'data', Destination: '/data' }],
          Services: [{ Name: 'plain', PortLabel: 'http', Checks }],
          Templates: [{ DestPath: 'local/db', EmbeddedTmpl: '{{ service "db" }}' }],
          Actions: [{ Name: 'ask', Command: '/bin/true' }],
        },
        {
          Name: 'plugin',
          ...container,
          Lifecycle: { Hook: 'prestart', Sidecar: true },
          CSIPluginConfig: { ID: 'disks', Type: 'node' },
        },
      ],
    },
  ],
};

type Table = Exclude<Answers, string>;

const tablesIn = (answers: Answers): Table[] =>
  typeof answers === 'string' ? [] : [answers, ...Object.values(answers).flatMap(tablesIn)];

/** The paths of the fields that have no answer. The tables that were put to the test are added to `used`. */
function unanswered(value: unknown, answers: Answers, path: string, used: Set<Table>): string[] {
  if (typeof answers === 'string') return [];
  const blocks = (path.endsWith('.Volumes') ? Object.values(value ?? {}) : [value ?? []].flat()) as object[];
  if (blocks.length > 0) used.add(answers);
  return blocks.flatMap(Object.entries).flatMap(([field, inner]) => {
    const [, answer] = Object.entries(answers).find(([fields]) => fields.split(' ').includes(field)) ?? [];
    return answer ? unanswered(inner, answer, `${path}.${field}`, used) : `${path}.${field}`;
  });
}

describe.each(NOMAD_VERSIONS)('on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 0 });
  const stored = async (): Promise<unknown> => {
    await real.cluster.api('/v1/jobs', { Job });
    return real.cluster.api('/v1/job/all');
  };

  test('the table answers for every field of a job', async () => {
    const used = new Set<Table>();

    expect(uniq(unanswered(await stored(), JOB_FIELDS, 'Job', used))).toEqual([]);

    // Actions came in 1.7, and `disconnect` in 1.8.
    const lacking = Number(semver.lt(nomadVersion, '1.7.0')) + Number(semver.lt(nomadVersion, '1.8.0'));
    expect(uniq(tablesIn(JOB_FIELDS)).filter((table) => !used.has(table))).toHaveLength(lacking);
  });

  test("a group's summary has what Nomad stored, with its defaults", async () => {
    expect(summarizeJob(jobDocument.parse(await stored())).groups[0]).toMatchObject({
      migrateHealthyMs: 30_000,
      consulChecks: { expected: 3 },
      neverTwice: semver.gte(nomadVersion, '1.8.0'),
      reading: { services: [{ provider: 'consul', name: 'db' }], withinMs: 10_000 },
    });
  });
});

import { notOnNode, type JobDocument } from '../../lib/clients/job-document';
import { isSurged, surgeEdit, withoutSurge } from '../../lib/executor/workloads/surge-edit';

const Update = { Canary: 0, MaxParallel: 0, AutoPromote: false, AutoRevert: true, MinHealthyTime: 5 };
const owners: JobDocument = {
  ID: 'web',
  TaskGroups: [
    { Name: 'api', Count: 1, Constraints: [notOnNode('n1')], Update, Tasks: [] },
    { Name: 'cache', Count: 1, Constraints: null, Update, Tasks: [] },
  ],
};

function surged(group: string) {
  const { edited, ...settings } = surgeEdit(owners, group, ['n1', 'n2'], 2);
  return { edited: structuredClone(edited), record: { job: 'default/web', group, version: 0, ...settings } };
}

test.each(['api', 'cache'])(
  "taking a surge of %s out again gives the owner's job, their own like constraint too",
  (group) => {
    const { edited, record } = surged(group);
    expect([isSurged(owners), isSurged(edited)]).toEqual([false, true]);
    expect(edited.TaskGroups.find(({ Name }) => Name === group)!.Update).toMatchObject({
      Canary: 2,
      MaxParallel: 1,
      AutoRevert: false,
    });
    expect(withoutSurge(edited, record)).toEqual(owners);
  },
);

test('what somebody changed in a copy of the edited job stays', () => {
  const { edited, record } = surged('api');
  const api = edited.TaskGroups[0]!;
  api.Count = 4;
  api.Update!.MaxParallel = 3;
  api.Constraints!.push(notOnNode('n9'));
  expect(withoutSurge(edited, record).TaskGroups[0]).toEqual({
    ...owners.TaskGroups[0],
    Count: 4,
    Update: { ...Update, MaxParallel: 3 },
    Constraints: [notOnNode('n1'), notOnNode('n9')],
  });
});

test("no version that we register carries the owner's tag", () => {
  const tagged = { ...owners, VersionTag: { Name: 'golden' } };
  const { edited, record } = surged('api');
  expect(surgeEdit(tagged, 'api', ['n1'], 1).edited.VersionTag).toBeUndefined();
  expect(withoutSurge({ ...edited, VersionTag: tagged.VersionTag }, record).VersionTag).toBeUndefined();
});

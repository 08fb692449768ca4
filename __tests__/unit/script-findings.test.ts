import fc from 'fast-check';
import { parse as parseYaml } from 'yaml';
import { digestsOf } from '../../lib/manifest/identity';
import { taskFindings } from '../../lib/planner/script-findings';
import { hazardsOf } from '../../lib/scripts/hazards';
import { strict } from '../../lib/scripts/strict';
import { Fleet, manifestOf } from './planner-support';

const OURS = /^(hides-failure|script-)/;
const findingsOf = (input: object, fleet = new Fleet('a b')) =>
  fleet.plan(input).findings.filter(({ code }) => OURS.test(code));
const said = (input: object) =>
  findingsOf(input).map(({ severity, code, subject }) => `${severity} ${code} ${subject}`);
const about = (script: string) => findingsOf({ job: { script } }).map(({ severity, code }) => `${severity} ${code}`);

test.each([
  'update && upgrade\necho done',
  'update && upgrade; echo "code $?"',
  'test -f a && update && upgrade\nclean',
  'cd /opt &&\n  make\nclean',
  'sudo apt-get update | tee log && upgrade\nclean',
  'for each in a b; do fetch $each && install $each; done',
  'if test -f a; then update && upgrade; fi\nclean',
  '{ update && upgrade; } >log\nclean',
  'patch() { update && upgrade; clean; }\npatch',
  'try || update && upgrade\nclean',
  'for try in 1 2 3; do fetch && break; sleep 1; done',
  'test -d a || exit 1\nwhile [ $((n += 1)) -lt 5 ]; do fetch && break; done\nexit 0',
  'update && upgrade && exit 0\necho failed',
  'patch() { update; upgrade; }\npatch || exit 1',
  'patch() { update | tee log; echo done; }\nif ! patch; then echo failed; exit 1; fi',
  '{ update; upgrade; } >log || { echo failed; exit 1; }',
  'die() { echo "$1"; exit 1; }\n(cd /opt; make) || die "no build"',
])('%j hides a failure', (script) => expect(about(script)).toEqual(['refusal hides-failure']));

test.each([
  'upgrade\nshutdown -r now',
  'reboot',
  'dnf -y offline-upgrade reboot',
  'rpm-ostree upgrade --reboot',
  'bootc upgrade --apply',
  'sudo -u root /sbin/reboot -f',
  '$SUDO poweroff',
  '/usr/bin/systemctl --no-wall reboot',
  'systemctl start reboot.target',
  'nohup sh -c "sleep 5; reboot" >/dev/null 2>&1 &',
  '(sleep 5 && shutdown -h +1) &',
  'sudo bash -lc \'eval "init 6"\'',
  'su root -c reboot',
  'env A=1 timeout -k 1 5 setsid \\reboot',
  'systemd-run --on-active 5 --unit=later systemctl reboot',
  'echo "shutdown -r now" | at now + 1 minute',
  'sudo sh <<E\nreboot\nE',
  "trap 'reboot' EXIT",
  'finish() { systemctl kexec; }\nfinish',
  'reboot() { command reboot; }\nreboot',
  '[ -f /var/run/reboot-required ] && reboot',
  'needs-restarting -r || shutdown -r +1 "for a check"',
  'echo b >/proc/sysrq-trigger',
  '\n  #!/bin/bash -e\n  if [[ -f a ]]; then reboot; fi',
])('%j reboots', (script) => expect(about(script)).toEqual(['refusal script-reboots']));

test.each([
  'nomad node drain -self -enable -yes\nupgrade',
  'sudo -E /opt/nomad/bin/nomad node drain -disable "$MAINTENANCE_NODE_ID"',
  'nomad node eligibility -enable -self',
  'nomad-maintenance drain --self',
  'npx --yes nomad-maintenance drain --self',
  'nomad-maintenance release adhoc --self',
  'curl -XPOST "$NOMAD_ADDR/v1/node/$id/drain" -d @drain.json',
])('%j drains', (script) => expect(about(script)).toEqual(['refusal script-drains']));

test.each([
  'update && upgrade',
  'update && upgrade || exit\nclean',
  'update && upgrade\nexit $?',
  'if update && upgrade; then echo done; fi\nclean',
  'if test -f a; then update && upgrade; else fetch && install; fi',
  '(cd /opt && make)\nclean',
  'patch() { update || return; upgrade; }\npatch || exit 1',
  'patch() { local a=1; echo patching; upgrade; }\npatch || exit 1',
  'patch() { upgrade; code=$?; echo "$code"; return $code; }\npatch || exit 1',
  'patch() { upgrade; return; }\npatch || exit 1',
  'log() { echo "$1"; }\npatch() { log patching; upgrade; }\npatch || exit 1',
  '{ stop-old; remove-old; } || true\nupgrade',
  'is_new() { refresh; test -f new; }\nif is_new; then upgrade; fi',
  'is_new() { refresh; test -f new; }\nis_new || exit 0\nupgrade',
  'here=$(cd .. && pwd)\nclean',
  'patch() { update && upgrade; }\npatch\nclean',
  'for try in 1 2 3; do fetch && break; sleep 1; done\nfetch',
  'for try in 1 2 3; do fetch && exit 0; sleep 1; done\nexit 1',
  'for try in 1 2 3; do [ $try -lt 3 ]; fetch && break; done',
  'die() { exit 1; }\nfor try in 1 2 3; do fetch && exit; done\ndie',
  'for try in 1 2 3; do fetch && { ok=1; break; }; done\n[ "$ok" = 1 ]',
  'while true; do fetch && break; sleep 1; done\nclean',
  '[ -f a ] && grep -q b a && rm a\nclean',
  'command -v snap >/dev/null && snap refresh\nclean',
  'sudo systemctl is-active --quiet docker && systemctl restart docker\nclean',
  'dpkg -l | grep -q old && purge\nclean',
  '! mounted && mount /data\nclean',
  'old() { test -f a; }\nold && upgrade\nclean',
  'test -f /var/run/reboot-required',
  '# reboot\necho reboot; echo "a && b; shutdown -r now"; logger please reboot',
  'cat >/usr/local/bin/later <<E\nreboot\nE',
  'last reboot; which reboot; command -v shutdown; touch reboot; ssh other reboot',
  'dnf install reboot; dnf needs-restarting -r; rpm-ostree upgrade',
  'shutdown -c; shutdown --show; reboot --help',
  'systemctl restart nomad; systemctl status reboot.target; systemctl mask reboot',
  '/opt/tomcat/bin/shutdown; redis-cli shutdown; docker exec db halt',
  'shutdown() { stop-app; }\nshutdown',
  'unused() { reboot; }\nupgrade',
  'case $1 in reboot) echo no;; esac',
  'nomad node status -self; nomad node drain -monitor -self; nomad-maintenance status',
  '#!/bin/sh -e\nupdate && upgrade\nclean',
  '#!/usr/bin/env bash\nset -euo pipefail\nupgrade',
  '#!/bin/bash\nset -o errexit\nupgrade',
  '#!/usr/bin/env python3\nreboot = True\nreboot',
])('%j raises no alarm', (script) => expect(about(script)).toEqual([]));

test.each([
  '#!/bin/sh\nupdate\nupgrade',
  '#!/usr/bin/env -S bash -x\n# set -e\nset +e -u -o pipefail\nupgrade',
  'update | tee log\nif then',
])('%j is unchecked', (script) => expect(about(script)).toEqual(['warning script-unchecked']));

test('every script is read, and only those on the node can reboot or drain it', () => {
  const text = 'update && upgrade\nreboot';
  const job = { script: text, unless: text, prepare: text, verify: text };
  const local = {
    hooks: { beforeDrain: `#!/bin/sh\n${text}`, afterReturn: text },
    policy: { checks: [{ name: 'quiet', command: text }] },
  };
  const onNode = ['job.unless', 'job.prepare', 'job.script', 'job.verify'];
  const hiding = [...onNode, 'hooks.beforeDrain', 'hooks.afterReturn', 'policy.checks.0.command'];
  const refusals = (code: string, fields: string[]) => fields.map((field) => `refusal ${code} ${field}`);

  expect(said({ ...local, job: { ...job, runOn: 'executor' } }).sort()).toEqual(
    refusals('hides-failure', hiding).sort(),
  );
  expect(said({ ...local, job: { ...job, reboot: { when: text, command: text } } }).sort()).toEqual(
    [
      ...refusals('hides-failure', [...hiding, 'job.reboot.when', 'job.reboot.command']),
      ...refusals('script-reboots', [...onNode, 'job.reboot.when']),
    ].sort(),
  );
});

test("a jobspec's command is read, and so is a template that it runs", () => {
  const files = [
    { path: 'local/run.sh', text: '#!/bin/sh\nnomad node drain -self -enable' },
    { path: 'local/notes', text: 'reboot' },
  ];
  const codes = (...words: string[]) =>
    taskFindings({ manifest: manifestOf(), adhoc: false }, { name: 'main', words, files }).map(({ code }) => code);
  expect(codes('/bin/sh', '-c', 'upgrade && reboot')).toEqual(['script-reboots']);
  expect(codes('${NOMAD_TASK_DIR}/run.sh')).toEqual(['script-drains']);
  expect(codes('/bin/echo', 'reboot')).toEqual([]);
});

test.each(['update && upgrade\nclean', 'reboot', 'nomad node drain -self -enable'])(
  'the remedy for %j works when pasted, and starts no run, where force does not',
  (script) => {
    const given = { job: { script }, accept: ['disk-left-behind'], policy: { force: true } };
    const [refused] = findingsOf(given);
    const pasted = { ...given, ...(parseYaml(/`(accept: .*?)`/.exec(refused!.remedy!)![1]!) as object) };
    expect(pasted.accept).toEqual(['disk-left-behind', refused!.code]);
    expect(findingsOf(pasted)).toMatchObject([{ severity: 'warning', code: refused!.code }]);
    expect(digestsOf(manifestOf(pasted))).toEqual(digestsOf(manifestOf(given)));
  },
);

test('a risk of a script takes no pattern of jobs', () => {
  expect(() => manifestOf({ accept: ['script-reboots:web'] })).toThrow(/accept\[0\]/);
});

test('a run that has finished is not refused for its script', () => {
  const input = { job: { script: 'update && upgrade\nreboot' } };
  const done = { state: 'done' as const, work: digestsOf(manifestOf(input)) };
  const plan = new Fleet('a').recorded('a', done).plan(input);
  expect([plan.verdict, plan.findings]).toEqual(['nothing-to-do', []]);
});

describe('hostile text', () => {
  const PIECES = [
    '$(',
    ')',
    '(',
    '"',
    "'",
    '`',
    '${a:-',
    '}',
    '$((',
    '{ ',
    'a',
    ' ',
    '|',
    '&&',
    '\n',
    ';',
    '\\',
    '<<E',
  ];

  test('never crashes the reader', () => {
    const words = [...PIECES, 'E', 'if ', 'then ', 'fi', '! ', 'time ', 'sh -c ', 'eval ', 'sudo ', 'f()', '[[ ', '#!'];
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...words), { maxLength: 30 }), (pieces) => {
        const text = pieces.join('');
        expect(hazardsOf(text, true).reboots).toEqual([]);
        expect(strict(text, 'unless').length).toBeGreaterThan(text.length);
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  test.each(['$(', '"$(', '${a:-', '$((', '{ ', 'a <<E ', '$(case '])(
    'of endless %j is said to be unchecked',
    (piece) => {
      expect(about(piece.repeat(20_000))).toEqual(['warning script-unchecked']);
    },
  );
});

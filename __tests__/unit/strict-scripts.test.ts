// Real shells judge what we make of a script. Debian's /bin/sh is dash, and Red Hat's is bash.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { runHook } from '../../lib/cli/hooks';
import { type Question, runnable } from '../../lib/scripts/strict';

/** `endless` fails by a code of its own once nobody reads, as curl and Python do. */
const PROGRAMS = {
  fails: 'echo "$2"; exit $1',
  endless: "trap '' PIPE; while echo x; do :; done 2>/dev/null; exit 23",
};

let dir: string;
beforeAll(() => {
  dir = mkdtempSync(join(tmpdir(), 'strict-'));
  for (const [name, text] of Object.entries(PROGRAMS))
    writeFileSync(join(dir, name), `#!/bin/sh\n${text}`, { mode: 0o755 });
});
afterAll(() => rmSync(dir, { recursive: true }));

describe.each(['/bin/sh', 'bash --posix'])('under %s', (shell) => {
  function run(text: string) {
    const file = join(dir, 'script');
    writeFileSync(file, text.replace(/^\/bin\/sh|(?<=&& )\/bin\/sh/gm, shell), { mode: 0o755 });
    const [program, ...args] = text.startsWith('#!') ? [file] : [...shell.split(' '), '-e', file];
    const env = { PATH: `${dir}:${process.env.PATH}` };
    const {
      exitCode: status,
      stdout,
      stderr,
    } = execaSync(program!, args, {
      cwd: dir,
      env,
      input: '',
      extendEnv: false,
      stripFinalNewline: false,
      reject: false,
      timeout: 60_000,
    });
    return { status, stdout, stderr };
  }

  test.each([
    ['fails 3 | tee log', 3],
    ['false | true', 1],
    ['echo a | fails 3 | cat', 3],
    ['fails 3 a | head -1', 3],
    ['fails 3 a | grep -q a', 3],
    ['{ echo a; sleep 0.3; exit 3; } | head -1', 3],
    ['{ seq 100000; exit 3; } | sort | head -1', 3],
    ['no-such-program | cat', 127],
    ['{ false; echo on; } | cat', 1],
    ['f() { fails 3 | cat; }; f', 3],
    ['x=$(fails 3 | cat)', 3],
    ['x=`fails 3 | cat`', 3],
    ['x=`y=\\`fails 3 \\$a \\\\\\\\. | cat\\`; echo "$y"`', 3],
    ['for i in 1 2; do fails 3 | cat; done', 3],
    ['fails 3 <<E | cat\ntext\nE', 3],
    ['fails 3 |\n  # why\n  cat # more', 3],
    ['fails 3 | tee log || exit', 3],
    ['fails 3 a | grep -v b || exit', 3],
    ['if ! fails 3 | tee log; then exit 4; fi', 4],
    ['grep absent fails | tee log', 1],
    ['grep a absent | wc -l', 2],
    ['diff fails absent | wc -l', 2],
    ['diff fails endless | tee log', 1],
    ['main() { fails 3 a | grep a; }; main', 3],
    ['for i in 1; do [ $i = 1 ] && fails 1; done | sort', 1],
    ['for i in 1; do fails 1; [ $i = 2 ] && echo; done | sort', 1],
    ['{ [ -f absent ] && echo there; } | tee log', 1],
    ['timeout 0.1 sleep 100 | tee log', 124],
    ['exec 8>log 7>log; set -ux; IFS=:; fails 3 | cat', 3],
  ])('%j stops the script', (script, code) => {
    const { status, stdout } = run(runnable(`${script}\necho went on`));
    expect([status, stdout.includes('went on')]).toEqual([code, false]);
  });

  test.each([
    'yes | sh -c "read answer; echo $answer"',
    "trap '' PIPE; yes 2>/dev/null | sh -c 'read answer'",
    'seq 1000000 | head -1',
    'endless | head -1',
    'endless | cat | grep -q x',
    'endless | while read line; do break; done',
    '! seq 1000000 | grep -q 1',
    '! endless | grep -q x',
    '! seq 10 | grep -q x',
    'seq 10 | grep x | wc -l',
    'diff fails endless | head -3',
    'echo fails | xargs grep -l absent | wc -l',
    "timeout 2 sh -c 'echo ready; exec sleep 100' | grep -q ready",
    'for f in fails absent; do [ -f $f ] && echo $f; done | tee log',
    'seq 3 | while read i; do echo $i | grep -q 1 && [ $i = 1 ] && echo $i | cat; done | sort',
    '{ echo a; [ -f absent ] && cat absent; } | sort',
    'off() { fails 3 inactive | grep -q inactive; }; ! off',
    'off() { fails 3 inactive | grep -q inactive; }; both() { off; }; both || echo no',
    'if fails 3 inactive | grep -q inactive; then echo yes; else echo no; fi',
    'fails 1 | grep -q installed || echo install',
    '! fails 1 | grep -q installed && echo install',
    'off() { fails 3 inactive | grep -q inactive; }; if off; then echo yes; fi',
    '{ fails 3 || true; } | cat',
    'fails 3 || echo "code $?" | cat',
    'cat <<E | tr a-z A-Z\n$(echo a | cat) | b\nE\necho "a | b" \'$(c | d)\' # e | f',
    'case a in a|b) echo a | cat;; esac',
    'code=1 at=2; set -- a b; echo "$@" | cat; echo $code $at $#',
    'exec 8>&1 9>&1; echo a | { cat >&8; echo b >&9; }',
    'true | sleep 100 & kill $!; echo on',
    'echo a | { sleep 100 >/dev/null 2>&1 & echo $! >pid; }; kill $(cat pid)',
    'x=`echo a \\\\. | cat`; echo "$x"',
    'echo "`echo \\"a  b\\" \\\n  \\$0 \\`echo c | cat\\` | sed \'s/\\./_/\' | cat`"',
    'echo() { printf "log: %s\\n" "$*"; }; echo a | cat',
    'if (set -o pipefail) 2>/dev/null; then set -o pipefail; fi; fails 3 a | grep -q a || echo strict',
    'seq 3 >list; while read n; do endless | head -$n; done <list',
    'if { false; echo on; } | cat; then echo yes; fi; set +e; { false; echo on; } | cat',
    'echo a | cat; exit\n)) not shell',
    'echo a | cat\n\nno-such-program',
    '#!/bin/sh\nfails 3 | cat',
  ])('%j keeps its meaning', (script) => {
    expect(run(runnable(script))).toEqual(run(script));
  });

  test('a writer that failed is named, and `!` makes no success of it', () => {
    expect(run(runnable('true\n! fails 3 | grep -q error'))).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/line 2.* 3/) as string,
    });
  });

  const BROKEN = [
    ['! no-such-program | grep -q x', 127],
    ['! no-such-program 2>/dev/null', 127],
    ['no-such-program || true', 127],
    ['if env no-such-program; then exit 1; fi', 127],
    ['test -z "$(no-such-program)"', 127],
    ['f() { no-such-program; }; ! f', 127],
    ['until no-such-program; do :; done', 127],
    ['#!/usr/bin/env bash\n! no-such-program | grep -q x', 127],
    ['if true; then', 126],
    ['exit 0\nfi', 126],
    ['#!/bin/bash\nexit 1\n"', 126],
  ] as const;

  describe.each<Question>(['unless', 'when'])('%s', (question) => {
    test.each([
      ...BROKEN,
      ['true', 0],
      ['! fails 1', 0],
      ['! ls absent', 0],
      ['fails 3 || true', 0],
      ['fails 3 || false', 1],
      ["test 'a' = b", 1],
      ['false\ntrue', 1],
      ['f() { false; true; }; f', 1],
      ['eval "false; true"', 1],
      ['if [ a -gt 1 ] 2>/dev/null; then exit 0; fi; exit 1', 1],
      ['! seq 1000000 | grep -q 1', 1],
      ['! seq 10 | grep -q x', 0],
      ['endless | grep -q x', 0],
      ['command -v no-such-program && no-such-program', 1],
      ['#!/bin/bash\n[[ a == @(a|b) ]]', 0],
    ] as const)('%j gives %d', (script, code) => {
      expect(run(runnable(script, question)).status).toBe(code);
    });
  });

  test.each<[Question, string, number]>([
    ['unless', '! fails 100 | grep -q ^Inst', 1],
    ['unless', 'if fails 100 | grep -q ^Inst; then exit 1; fi', 1],
    ['unless', 'test "$(fails 100 | wc -l)" -le 1', 1],
    ['unless', '! fails 100', 1],
    ['unless', '! grep -q x absent', 1],
    ['unless', 'if test -z "$(fails 100)"; then exit 0; fi; exit 3', 1],
    ['unless', '! [ a -gt 1 ]', 1],
    ['unless', '[ a = b || exit 0', 1],
    ['when', 'if [ -f fails; then exit 0; fi; exit 1', 2],
    ['when', 'test -n "$(fails 100)"', 2],
    ['when', 'fails 1 "Reboot is required" | grep -q required', 0],
    ['when', 'cat absent | grep -q linux', 1],
    ['when', 'fails 100 | grep -q linux', 2],
    ['when', 'fails 1 | cat', 2],
  ])('%s: a failure in %j leaves no step out', (question, script, code) => {
    expect(run(runnable(script, question)).status).toBe(code);
  });
});

test.each([
  ['false\ntrue', 1],
  ['(exit 3) | cat', 3],
  ['yes | head -1', 0],
])('the hook or check %j gives %d', async (command, code) => {
  const hook = { command, env: {}, signal: new AbortController().signal, onLine: () => undefined };
  expect(await runHook(hook, dir)).toBe(code);
});

import { PassThrough } from 'node:stream';
import { isatty } from 'node:tty';
import { confirm } from '../../lib/cli/confirm';

jest.mock('node:tty', () => ({ isatty: jest.fn() }));
afterEach(() => jest.restoreAllMocks());

function answer(text: string, terminal = true) {
  jest.mocked(isatty).mockReturnValue(terminal);
  jest.spyOn(process.stderr, 'write').mockReturnValue(true);
  jest.spyOn(process, 'stdin', 'get').mockReturnValue(new PassThrough().end(text) as unknown as typeof process.stdin);
  return confirm('Go on?');
}

test.each(['y\n', ' Yes \r\n'])('%j agrees', async (text) => {
  await expect(answer(text)).resolves.toBeUndefined();
  expect(process.stderr.write).toHaveBeenCalledWith('Go on? [y/N] ');
});

test.each(['\n', 'n\ny\n', 'yesterday\n', ''])('%j does not', async (text) => {
  await expect(answer(text)).rejects.toThrow('not confirmed');
});

test('a "y" from a pipe does not either', async () => {
  await expect(answer('y\n', false)).rejects.toThrow(/no terminal to ask on[^]*add --yes/);
});

// Runs detached, and sweeps a folder once its standard input closes, which it does however the owner ends.
import { sweep } from './sweep';

const dir = process.argv[2];
if (!dir) throw new Error('Usage: reaper.ts DIR');

for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => undefined);
process.stdin.on('close', () => void sweep(dir)).resume();

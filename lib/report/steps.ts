import type { Step } from '../model/events';

const STEPS: Readonly<Record<Step, string>> = {
  unless: 'asking whether it needs the job',
  prepare: 'preparing',
  check: 'checking that it can go',
  park: 'placing the job, to start later',
  cordon: 'cordoning',
  hook: 'running a hook',
  grace: 'in its grace period',
  move: 'moving work away',
  settle: 'waiting for the moved work',
  empty: 'emptying it of what is left',
  consul: 'setting Consul maintenance',
  job: 'running the job',
  'ask-reboot': 'asking whether it needs a reboot',
  reboot: 'rebooting',
  verify: 'verifying',
  return: 'returning to service',
  replace: 'waiting for the node that replaces it',
  prove: 'waiting for its system jobs',
  'after-return': 'running the hook afterReturn',
};

export const describeStep = (step: Step, undo = false): string =>
  undo && step === 'job' ? 'running undo' : STEPS[step];

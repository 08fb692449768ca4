import type { Step } from '../../model/events';

/** A reader can tell six colours apart, but not one for each step. */
export const PHASES = {
  prepare: 'prepare',
  drain: 'move work away',
  settle: 'wait for health',
  job: 'run the job',
  reboot: 'reboot or replace',
  return: 'verify and return',
} as const;
export type Phase = keyof typeof PHASES;

export const PHASE_OF: Readonly<Record<Step, Phase>> = {
  unless: 'prepare',
  prepare: 'prepare',
  check: 'prepare',
  park: 'prepare',
  cordon: 'drain',
  hook: 'drain',
  grace: 'drain',
  move: 'drain',
  empty: 'drain',
  consul: 'drain',
  settle: 'settle',
  job: 'job',
  'ask-reboot': 'job',
  reboot: 'reboot',
  replace: 'reboot',
  verify: 'return',
  return: 'return',
  prove: 'return',
  'after-return': 'return',
};

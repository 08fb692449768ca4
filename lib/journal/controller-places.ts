// Where the controller's variables are. Whoever may hand a run over may run code on every node, so they lie apart from the journal.
import type { Place } from '../clients/variables';
import { slug } from '../model/digest';
import { JOURNAL_ROOT } from './formats';

export const CONTROLLER_ROOT: Place = { ...JOURNAL_ROOT, path: 'nomad-maintenance-controller/' };
const inRoot = (path: string): Place => ({ ...CONTROLLER_ROOT, path: CONTROLLER_ROOT.path + path });
export const LEADER_PLACE = inRoot('leader');
export const HANDOVERS = inRoot('runs/');
export const handoverPlace = (name: string): Place => inRoot(`runs/${slug(name)}`);
export const NOTES = inRoot('notes/');
export const notePlace = (name: string): Place => inRoot(`notes/${slug(name)}`);

import type { Construct } from 'constructs';
import { badInput, type Problem } from '../model/finding';

export function badProp(owner: Construct, field: string, complaint: string, remedy: string): Problem {
  return badInput(field, `${owner.node.path}: ${field} ${complaint}`, remedy);
}

import type { Construct } from 'constructs';
import { Problem } from '../model/finding';

export function badProp(owner: Construct, field: string, complaint: string, remedy: string): Problem {
  return Problem.of({
    code: 'bad-input',
    subject: field,
    message: `${owner.node.path}: ${field} ${complaint}`,
    remedy,
  });
}

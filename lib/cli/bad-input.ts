import { Problem } from '../model/finding';

export function badInput(subject: string, message: string, remedy?: string): Problem {
  return Problem.of({ code: 'bad-input', subject, message, remedy });
}

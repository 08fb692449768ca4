/** cdktf takes these, anywhere in Terraform's output, for a question or an answer from Terraform. */
export const PROMPTS = new RegExp(
  [
    'Enter a value:',
    'Do you want to perform these actions',
    'Do you really want to destroy all resources',
    'Do you want to override the soft failed policy check',
    'using the UI or API',
    'No value for required variable',
    'Should Terraform migrate your existing state',
    'Do you want to copy existing state',
  ].join('|'),
  'g',
);

/** As JSON spells a character by its code. */
export const unicodeEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

// What the constructs, the modules and their hooks agree on. Terraform state holds inputs, which later releases must still read.

export const HOOK_ARGUMENT = 'terraform';

export type HookName = 'preview' | 'run' | 'verdict' | 'resume' | 'confirm' | 'drain' | 'release' | 'withdraw';

/** `manifest` is the JSON of a template. Every other key is one of its tokens, with the JSON of its value. */
export type HookInput = { readonly manifest: string } & Readonly<Record<string, string>>;

/** At the end of a text in a stack, it adds nothing, but has Terraform show none of that text. */
export const SENSITIVE_MARK = '${sensitive("")}';

export const withoutSensitiveMark = (text: string): string =>
  text.endsWith(SENSITIVE_MARK) ? text.slice(0, -SENSITIVE_MARK.length) : text;

export interface HookContext {
  /** For messages: the construct's path, or the name of a module's run. */
  readonly construct: string;
  /** The Terraform address of its main resource. A module cannot know its own address, and gives none. */
  readonly resource?: string;
  /** From the stack's folder to the project's, so that a saved plan applies from another checkout. */
  readonly baseDir: string;
}

export const HOOK_ENV = {
  context: 'NOMAD_MAINTENANCE_HOOK_CONTEXT',
  ticket: 'NOMAD_MAINTENANCE_HOOK_TICKET',
  /** The JSON of a HookInput or of a module's input, from the state. */
  input: 'NOMAD_MAINTENANCE_HOOK_INPUT',
  /** The same, with only the name that a drain had when it was created. */
  firstName: 'NOMAD_MAINTENANCE_HOOK_FIRST_NAME',
} as const;

/** Linux allows 128 KiB in one environment variable, and macOS 1 MiB in all. */
export const CHUNK_LENGTH = 100_000;

/** The preview returns the payload under these keys, and the hooks get it in variables of the same names. */
export const PAYLOAD_KEYS = Array.from({ length: 8 }, (_, i) => `NOMAD_MAINTENANCE_HOOK_PAYLOAD_${i}`);

/** In a module's `pending` text, it stands for the ID of the main resource, which the module fills in. */
export const RESOURCE_ID = 'RESOURCE_ID';

/** The rest of the preview's result. `problem` and `pending` are warnings, or empty. */
export interface PreviewTexts {
  readonly preview: string;
  readonly problem: string;
  readonly pending: string;
}

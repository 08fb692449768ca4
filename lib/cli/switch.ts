/** True or false, in the spellings that Nomad and Consul take. */
export function parseSwitch(text: string): boolean | undefined {
  if (/^(1|t|true)$/i.test(text)) return true;
  return /^(0|f|false)$/i.test(text) ? false : undefined;
}

/** Terraform has no way to give its hooks a flag, so a variable does the same. */
export function isVerbose(flag?: boolean): boolean {
  const text = process.env.NOMAD_MAINTENANCE_VERBOSE;
  return flag ?? (text ? parseSwitch(text) !== false : false);
}

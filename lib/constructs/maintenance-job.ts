import { Token } from 'cdktf';
import { Construct } from 'constructs';
import { jobSchema } from '../manifest/job';
import { inlineFiles } from '../manifest/job-files';
import type { MaintenanceJobProps } from '../manifest/props';
import { Problem } from '../model/finding';
import { badProp } from './bad-prop';
import { projectDir } from './project';
import { declareSettings, showSettings } from './settings';

/** What runs on each node once it is empty. Files are read at synthesis, relative to cdktf.json. */
export class MaintenanceJob extends Construct {
  /** Keeps TypeScript from taking any construct for this one. */
  declare private readonly brand: never;

  constructor(scope: Construct, id: string, props: MaintenanceJobProps) {
    super(scope, id);
    showSettings(this, declareSettings(this, 'MaintenanceJob', jobSchema, withFilesRead(this, props ?? {})));
  }
}

function withFilesRead(owner: Construct, props: MaintenanceJobProps): MaintenanceJobProps {
  const field = props.scriptFile === undefined ? 'jobspecFile' : 'scriptFile';
  if (Token.isUnresolved(props[field])) {
    const remedy = `use ${field.replace('File', '')}: Fn.file(path)`;
    throw badProp(owner, field, 'is read at synthesis, so it cannot be a Terraform value', remedy);
  }
  try {
    return inlineFiles(props, projectDir(owner));
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    const where = `${owner.node.path}: ${field}`;
    throw new Problem(error.findings.map((finding) => ({ ...finding, message: `${where} ${finding.message}` })));
  }
}

// How a run differs from the plan that was reviewed.
import { uniq } from 'es-toolkit';
import { settingsOf } from '../manifest/review-settings';
import type { NodeRef } from '../model/cluster';
import { refusal, warning, type Finding } from '../model/finding';
import { riskOf } from '../model/plan';
import { names } from '../model/words';
import type { Situation } from './situation';

/** What differs from the plan that was reviewed. */
export function changesSinceReview(
  { review, manifest }: Pick<Situation, 'review' | 'manifest'>,
  findings: readonly Finding[],
): Finding[] {
  if (!review) return [];
  const remedy = 'make a new plan, and have that reviewed';
  const now = settingsOf(manifest);
  const details = uniq([...Object.keys(review.settings), ...Object.keys(now)])
    .filter((field) => review.settings[field] !== now[field])
    .map((field) => `${field}: was ${review.settings[field] ?? 'not set'}, is ${now[field] ?? 'not set'}`);
  if (details.length > 0) {
    const message = 'the manifest has changed since the plan was made';
    return [refusal({ code: 'plan-changed', subject: manifest.name, message, details, remedy })];
  }
  const reviewed = new Set<string | undefined>([undefined, ...review.risks]);
  // The first release's plans, which have nodes but no bounds, could not show this risk.
  const wasUnknown = ({ code }: Finding): boolean =>
    code === 'not-paced' && Boolean(review.nodes?.length) && !review.bounds;
  return findings
    .filter((finding) => !reviewed.has(riskOf(finding)) && !wasUnknown(finding))
    .map(({ subject, message }) =>
      refusal({ code: 'new-risk', subject, message: `the reviewed plan did not show that ${message}`, remedy }),
    );
}

export function joinedFinding(subject: string, nodes: readonly NodeRef[]): Finding {
  const message = `left alone, since the reviewed plan did not have them: ${names(nodes)}`;
  return warning({ code: 'joined', subject, message, remedy: 'plan and apply again to catch up' });
}

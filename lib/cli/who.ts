import { hostname, userInfo } from 'node:os';
import type { Who } from '../model/who';
import type { Env } from './connection';

/** The user that this process runs as. */
export function accountOf(env: Env): string | undefined {
  try {
    return env.USER || env.LOGNAME || userInfo().username;
  } catch {
    // A container may run under a user ID that has no name.
    return undefined;
  }
}

/** This user and machine, and the pipeline if GitHub, GitLab, Jenkins, Buildkite or CircleCI names it. */
export function whoRuns(env: Env): Who {
  const { GITHUB_SERVER_URL, GITHUB_REPOSITORY, GITHUB_RUN_ID } = env;
  const onGitHub = GITHUB_RUN_ID && `${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/actions/runs/${GITHUB_RUN_ID}`;
  const first = (most: number, ...values: (string | undefined)[]): string | undefined =>
    values.find(Boolean)?.slice(0, most);
  return {
    user: first(40, env.GITHUB_ACTOR, env.GITLAB_USER_LOGIN, env.SUDO_USER, accountOf(env)),
    host: hostname().slice(0, 64),
    pipeline: first(200, onGitHub, env.CI_PIPELINE_URL, env.BUILD_URL, env.BUILDKITE_BUILD_URL, env.CIRCLE_BUILD_URL),
    commit: first(40, env.GITHUB_SHA, env.CI_COMMIT_SHA, env.GIT_COMMIT, env.BUILDKITE_COMMIT, env.CIRCLE_SHA1),
  };
}

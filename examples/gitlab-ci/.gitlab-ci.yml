# Plans patch.yaml in each merge request. After the merge it plans again, and a manual job applies that very plan.
# Set NOMAD_ADDR, and two masked variables: NOMAD_READ_TOKEN, and NOMAD_WRITE_TOKEN, which must also be protected.
stages: [plan, apply]

default:
  image: node:22
  before_script:
    - npm ci

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    NOMAD_TOKEN: $NOMAD_READ_TOKEN
  script:
    - npx --no -- nomad-maintenance plan patch.yaml --out plan.json
  artifacts:
    when: always
    paths: [plan.json]

apply:
  stage: apply
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  environment: production
  resource_group: nomad-maintenance
  timeout: 6h
  variables:
    NOMAD_TOKEN: $NOMAD_WRITE_TOKEN
  script:
    - npx --no -- nomad-maintenance apply patch.yaml --plan plan.json --yes --report report.md --events events.jsonl
  # 3 is a pause. Retry the job to resume.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    paths: [report.md, events.jsonl]

# Copy to .github/workflows/. It keeps one comment on the pull request up to date with the plan.
name: Plan maintenance

# Never pull_request_target: this runs the pull request's code.
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: maintenance-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # A fork gets no secrets, and should not get a runner that reaches Nomad.
    if: github.event.pull_request.head.repo.full_name == github.repository
    # The runner must reach Nomad's HTTP API.
    runs-on: self-hosted
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - run: npm ci
      - run: npx --no -- cdktf synth

      - name: Plan
        env:
          NOMAD_ADDR: ${{ vars.NOMAD_ADDR }}
          NOMAD_TOKEN: ${{ secrets.NOMAD_READ_TOKEN }}
        run: npx --no -- nomad-maintenance plan cdktf.out --format markdown > "$RUNNER_TEMP/plan.md"

      - name: Comment
        # A refused plan fails the check, and is the one that most needs reading.
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          plan="$RUNNER_TEMP/plan.md"
          [ -s "$plan" ] || echo 'No maintenance plan could be made. The log of the check says why.' > "$plan"
          gh pr comment "$NUMBER" --body-file "$plan" --edit-last --create-if-none

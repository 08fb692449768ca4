# Copy to an application's .github/workflows/. It fails a pull request whose jobspec would block maintenance or lose data.
name: Check the jobspec

# Never pull_request_target: this runs the pull request's code.
on:
  pull_request:
    paths: ['deploy/**']

permissions:
  contents: read

jobs:
  check:
    # A fork gets no secrets, and should not get a runner that reaches Nomad.
    if: github.event.pull_request.head.repo.full_name == github.repository
    # The runner must reach Nomad's HTTP API, and have nomad-maintenance on its PATH.
    runs-on: self-hosted
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Check
        env:
          NOMAD_ADDR: ${{ vars.NOMAD_ADDR }}
          NOMAD_TOKEN: ${{ secrets.NOMAD_READ_TOKEN }}
        # Naming the shell turns on pipefail, so that tee does not hide the exit code.
        shell: bash
        run: |
          nomad-maintenance check --job deploy/app.nomad.hcl --var-file deploy/prod.vars --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"

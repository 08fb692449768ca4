# Copy to .github/workflows/. It deploys what was merged. Start it by hand to resume a run that paused.
name: Deploy maintenance

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: maintenance-deploy
  cancel-in-progress: false

jobs:
  deploy:
    runs-on: self-hosted
    # Keep the token that can write in this environment, and limit the environment to the main branch.
    environment: production
    # Set the policy's maxDuration lower by at least one node's turn, so that the run pauses instead of being killed.
    timeout-minutes: 330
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

      # The stack needs a remote backend. The report of each run appears in the job's summary.
      - name: Deploy
        env:
          NOMAD_ADDR: ${{ vars.NOMAD_ADDR }}
          NOMAD_TOKEN: ${{ secrets.NOMAD_WRITE_TOKEN }}
        run: npx --no -- cdktf deploy --auto-approve

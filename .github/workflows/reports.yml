# Posts what a pull request does to the results. It reads only what git holds: no clips, features or PyTorch.
name: reports

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: reports-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "dvc>=3.67" jinja2 numpy pyarrow pydantic ruamel.yaml safetensors scikit-learn typer
      - name: Compare with the base
        run: |
          python -m pipeline.cli stale > comment.md || touch stale
          {
            echo
            python -m pipeline.cli compare "$BASE" 2>&1 || true
            printf '\n## dvc metrics diff\n\n'
            dvc metrics diff --md "$BASE"
          } >> comment.md
          cat comment.md >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        # A fork's token cannot write; the job's summary has the same text.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: head -c 60000 comment.md | gh pr comment "$NUMBER" --body-file - --edit-last --create-if-none
      - name: Fail on stale reports
        run: test ! -e stale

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
      - name: Compare with the commit that the branch forked from
        run: |
          # What the base has gained since then is not this branch's doing.
          FORK=$(git rev-parse --short "$(git merge-base "$BASE" HEAD)")
          # A command that fails still gets its say in the comment, and fails the last step.
          {
            python -m pipeline.cli stale 2>&1 || touch failed
            echo
            if git cat-file -e "$FORK:./reports/metrics.json" 2>/dev/null; then
              python -m pipeline.cli compare "$FORK" 2>&1 || touch failed
              printf '\n## dvc metrics diff\n\n'
              dvc metrics diff --md "$FORK" 2>&1 || touch failed
            else
              echo "The commit that this branch forked from has no reports to compare with."
            fi
          } > comment.md
          cat comment.md >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        # A fork's token cannot write; the job's summary has the same text.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: head -c 60000 comment.md | gh pr comment "$NUMBER" --body-file - --edit-last --create-if-none
      - name: Fail on stale reports, or a comparison that failed
        run: test ! -e failed

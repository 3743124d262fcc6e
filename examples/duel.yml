# Copy this to .github/workflows/ in your linker's repository, and change the lines marked so.
name: Duel

on: pull_request

permissions:
  contents: read

jobs:
  duel:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the pull request as merged, and its base
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install dcabench and what the linker needs
        # dcabench is on no package index. Name the repository that you got it from and a commit,
        # or a wheel that you keep here: `pip wheel --no-deps .` in dcabench's checkout makes one.
        run: |
          pip install "dcabench @ git+https://HOST/OWNER/dcabench.git@COMMIT" # change this
          pip install -r requirements.txt # change this
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - name: Judge the pull request against its base
        shell: bash # with pipefail, so that tee does not hide the exit code
        run: >-
          dcabench duel HEAD^ . --methods "$METHODS" --candidates 8,35 --format markdown
          | tee -a "$GITHUB_STEP_SUMMARY"
        env:
          METHODS: my_linker:MyLinker # change this

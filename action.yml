name: fxlint
description: Find PyTorch code that defeats torch.fx tracing and TorchRec's train pipeline.

inputs:
  paths:
    description: Files and folders to check, one a line.
    default: "."
  args:
    description: Further options for `fxlint check`, split and quoted as in a shell. Nothing is expanded.
    default: ""
  output-format:
    description: The default, github, annotates the pull request.
    default: github
  python-version:
    description: The Python that runs fxlint. The job's own Python is left as it is.
    default: "3.13"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # Without its environment, that Python may not find its libpython, as on a self-hosted runner.
    - name: Install fxlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/fxlint"
        "$RUNNER_TEMP/fxlint/bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    # Inputs arrive in the environment, so that no shell ever reads them as code.
    - name: Run fxlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        FXLINT_OUTPUT_FORMAT: ${{ inputs.output-format }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$RUNNER_TEMP/fxlint/bin/python" -I - <<'PYTHON'
        import os, shlex, sys

        options = shlex.split(os.environ["INPUT_ARGS"])
        paths = [line.strip() for line in os.environ["INPUT_PATHS"].splitlines() if line.strip()]
        os.execv(sys.executable, [sys.executable, "-I", "-m", "fxlint", "check", *options, "--", *paths])
        PYTHON

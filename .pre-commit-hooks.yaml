# One process sees all the files, so that a defect which several of them reach is reported and fixed once.
- id: fxlint
  name: fxlint
  description: Find PyTorch code that defeats torch.fx tracing and TorchRec's train pipeline.
  entry: fxlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

# pre-commit does not notice a change to an untracked file, so the exit code reports every fix.
- id: fxlint-fix
  name: fxlint --fix
  description: Apply fxlint's safe fixes, and report what remains.
  entry: fxlint check --force-exclude --fix --exit-non-zero-on-fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

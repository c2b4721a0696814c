# The peer for scalar code.
name: xgrad-adept
channels:
  - conda-forge
dependencies:
  - adept

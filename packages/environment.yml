# The tools that scripts/packages runs.
channels:
  - conda-forge
dependencies:
  - conan >=2.4
  - rattler-build

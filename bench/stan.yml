# The peer for statistics.
name: xgrad-stan
channels:
  - conda-forge
dependencies:
  - cmdstan

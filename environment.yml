# xgrad's build tools and dependencies, for systems without Debian's packages:
#   micromamba create -y -p build/env -f environment.yml
name: xgrad
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - ccache
  - xtensor >=0.24,<0.28
  - xtensor-blas
  - xsimd >=8,<15
  - openblas
  - nlohmann_json
  - libboost-headers
  - sundials
  - zlib
  - catch2
  - benchmark

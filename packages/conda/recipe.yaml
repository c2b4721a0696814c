# xgrad for conda: rattler-build build --recipe packages/conda -c conda-forge
package:
  name: xgrad
  version: 0.2.0

source:
  path: ../..

build:
  skip: win
  script:
    - cmake -G Ninja -B packing -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX" -DBUILD_TESTING=OFF -DXGRAD_BUILD_EXAMPLES=OFF
    - cmake --install packing

requirements:
  build: [cxx-compiler, cmake, ninja]
  host: ["xtensor >=0.24,<0.28", "xsimd >=8,<15", nlohmann_json, openblas]
  run: ["xtensor >=0.24,<0.28", "xsimd >=8,<15", nlohmann_json, openblas]

tests:
  - script:
      - cmake -G Ninja -S tests/project/host -B host -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DSOURCE="$PWD/examples/curve_fit.cpp"
      - cmake --build host
      - test "$(host/host)" = "a = 2.5, k = 1.3"
    files:
      source: [tests/project/host/, examples/curve_fit.cpp]
    requirements:
      run: [cxx-compiler, cmake, ninja]

about:
  summary: Fused automatic differentiation for C++20
  license: MIT
  license_file: LICENSE

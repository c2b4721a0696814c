# Chooses xgrad_cuda_architectures. Include it before CUDA is enabled, which caches nvcc's default.

# Machine code for each generation that toolkit 12.8 knows from Turing on, and PTX for any other.
set(xgrad_default_architectures 75 80-real 90-real 100-real 120-real)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES ${xgrad_default_architectures} CACHE STRING "CUDA architectures")
endif()

# Atomic sums of doubles need 60. A host that has enabled CUDA may bring toolkit 12's default of 52,
# and that toolkit's "all" starts at 50.
if(DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(xgrad_cuda_architectures ${CMAKE_CUDA_ARCHITECTURES})
else()
    set(xgrad_cuda_architectures $ENV{CUDAARCHS})
endif()
list(FILTER xgrad_cuda_architectures EXCLUDE REGEX "^([1-5][0-9]|all)(-|$)")
if("${xgrad_cuda_architectures}" STREQUAL "")
    set(xgrad_cuda_architectures ${xgrad_default_architectures})
endif()

set(XGRAD_BENCH_FLAGS "" CACHE STRING "Further flags for the benchmarks; -O0 where they are only built")
mark_as_advanced(XGRAD_BENCH_FLAGS)
add_compile_options(${XGRAD_BENCH_FLAGS})
if(XGRAD_BENCH_FLAGS STREQUAL -O0)
    set(quicker_build xgrad::runtime)
endif()

if(XGRAD_CUDA)
    xgrad_header_only_program(bench_gpu gpu.cpp)
    target_link_libraries(bench_gpu PRIVATE xgrad::cuda ${quicker_build})
endif()

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
    message(WARNING "Skipping the CPU benchmarks: they need Google Benchmark (libbenchmark-dev)")
    return()
endif()

# One program runs every workload. Each file pays for the headers, so groups compile as one.
xgrad_header_only_program(xgrad_bench main.cpp limits.cpp statements.cpp programs.cpp recurrent.cpp networks.cpp streams.cpp fit.cpp cliffs.cpp loaded.cpp scalar.cpp)
target_link_libraries(xgrad_bench PRIVATE benchmark::benchmark ${quicker_build})
xgrad_unity(xgrad_bench)
if(quicker_build)
    xgrad_share_headers(xgrad_bench -O0)
    set_source_files_properties(main.cpp limits.cpp scalar_adept.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()
set_source_files_properties(statements.cpp programs.cpp recurrent.cpp PROPERTIES UNITY_GROUP training)
set_source_files_properties(fit.cpp networks.cpp streams.cpp cliffs.cpp loaded.cpp PROPERTIES UNITY_GROUP others)

if(TARGET xgrad::prob AND TARGET xgrad::sundials)
    target_sources(xgrad_bench PRIVATE statistics.cpp)
    set_source_files_properties(statistics.cpp PROPERTIES UNITY_GROUP others)
    target_link_libraries(xgrad_bench PRIVATE xgrad::prob xgrad::sundials)
endif()

if(TARGET xgrad::onnx)
    target_sources(xgrad_bench PRIVATE imported.cpp)
    set_source_files_properties(imported.cpp PROPERTIES UNITY_GROUP others)
    target_link_libraries(xgrad_bench PRIVATE xgrad::onnx)
endif()

# What the flags are worth. The last -march or -O counts.
set(sse2_flags -march=x86-64)
set(avx2_flags -march=x86-64-v3)
set(debug_flags -O0)
foreach(variant sse2 avx2 debug)
    xgrad_header_only_program(xgrad_bench_${variant} EXCLUDE_FROM_ALL main.cpp statements.cpp recurrent.cpp)
    target_link_libraries(xgrad_bench_${variant} PRIVATE benchmark::benchmark)
    target_compile_options(xgrad_bench_${variant} PRIVATE ${${variant}_flags})
    xgrad_unity(xgrad_bench_${variant})
endforeach()

# The peer of the streams: release 0.1.0, whose headers scripts/compare unpacks.
if(EXISTS ${PROJECT_SOURCE_DIR}/build/released/include)
    xgrad_header_only_program(xgrad_bench_released EXCLUDE_FROM_ALL main.cpp released.cpp)
    target_include_directories(xgrad_bench_released BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/build/released/include)
    target_link_libraries(xgrad_bench_released PRIVATE benchmark::benchmark)
endif()

# The peer for scalar code, which scripts/compare installs.
find_path(XGRAD_ADEPT_INCLUDE_DIR adept.h HINTS ${PROJECT_SOURCE_DIR}/build/adept/include)
find_library(XGRAD_ADEPT_LIBRARY libadept.a HINTS ${PROJECT_SOURCE_DIR}/build/adept/lib)
if(XGRAD_ADEPT_INCLUDE_DIR AND XGRAD_ADEPT_LIBRARY)
    target_sources(xgrad_bench PRIVATE scalar_adept.cpp)
    set_source_files_properties(scalar_adept.cpp PROPERTIES COMPILE_OPTIONS -isystem${XGRAD_ADEPT_INCLUDE_DIR})
    target_link_libraries(xgrad_bench PRIVATE ${XGRAD_ADEPT_LIBRARY})
endif()

# The peer of the ODE's Jacobian.
find_package(Ceres QUIET)
if(Ceres_FOUND)
    target_sources(xgrad_bench PRIVATE ode_jet.cpp)
    target_link_libraries(xgrad_bench PRIVATE Ceres::ceres)
endif()

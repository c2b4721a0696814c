if(XGRAD_CUDA)
    xgrad_program(bench_gpu gpu.cpp)
    target_link_libraries(bench_gpu PRIVATE xgrad::cuda)
endif()

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
    message(WARNING "Skipping the CPU benchmarks: they need Google Benchmark (libbenchmark-dev)")
    return()
endif()

foreach(workload chain logsumexp rosenbrock logistic mlp scalar loaded gru fit)
    xgrad_program(bench_${workload} ${workload}.cpp)
    target_link_libraries(bench_${workload} PRIVATE benchmark::benchmark)
endforeach()

# The scalar statement's peer.
find_path(XGRAD_ADOLC_INCLUDE_DIR adolc/adolc.h)
find_library(XGRAD_ADOLC_LIBRARY adolc)
if(XGRAD_ADOLC_INCLUDE_DIR AND XGRAD_ADOLC_LIBRARY)
    xgrad_program(bench_scalar_adolc scalar_adolc.cpp)
    target_include_directories(bench_scalar_adolc SYSTEM PRIVATE ${XGRAD_ADOLC_INCLUDE_DIR})
    target_link_libraries(bench_scalar_adolc PRIVATE benchmark::benchmark ${XGRAD_ADOLC_LIBRARY})
endif()

# The peer of the ODE's Jacobian.
find_package(Ceres QUIET)
if(Ceres_FOUND)
    xgrad_program(bench_ode_jet ode_jet.cpp)
    target_link_libraries(bench_ode_jet PRIVATE benchmark::benchmark Ceres::ceres)
endif()

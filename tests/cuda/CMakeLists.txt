# The same tests are linked twice: with the emulator, and with xgrad::cuda for a real GPU.
find_package(CUDAToolkit REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/xgradCuda.cmake)

add_library(cuda_tests OBJECT arrays.cpp statements.cpp sums.cpp training.cpp
            ../support/expect.cpp ../support/files.cpp)
xgrad_own_target(cuda_tests)
set_target_properties(cuda_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_CODE_BEFORE_INCLUDE
                      "// NOLINTNEXTLINE(bugprone-suspicious-include)")
target_compile_options(cuda_tests PRIVATE -O0)  # the kernels are what is tested
target_compile_definitions(cuda_tests PUBLIC XGRAD_DEFINITIONS)  # as xgrad::cuda would have it
target_link_libraries(cuda_tests PUBLIC test_main xgrad::runtime)

xgrad_program(cuda_emulated emulated.cpp emulator/kernels.cpp emulator/platform.cpp
              emulator/threads.cpp)
set_source_files_properties(emulated.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(cuda_emulated PRIVATE ${PROJECT_SOURCE_DIR}/cuda)
target_link_libraries(cuda_emulated PRIVATE cuda_tests xgrad_cuda_host xgrad::nvrtc)
set_source_files_properties(emulator/platform.cpp PROPERTIES COMPILE_DEFINITIONS
    "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";DIALECT=\"${CMAKE_CURRENT_SOURCE_DIR}/emulator/dialect.hpp\";EMULATED_KERNELS=\"${CMAKE_CURRENT_BINARY_DIR}/emulated\"")
set_target_properties(cuda_emulated PROPERTIES ENABLE_EXPORTS ON)

add_executable(cuda_on_gpu $<TARGET_OBJECTS:cuda_tests>)
target_link_libraries(cuda_on_gpu PRIVATE xgrad::cuda test_main xgrad::runtime)
set_target_properties(cuda_on_gpu PROPERTIES LINKER_LANGUAGE CXX)

add_library(cuda_probe_main OBJECT probe.cpp)
xgrad_own_target(cuda_probe_main)
target_compile_options(cuda_probe_main PRIVATE -O0)
xgrad_program(cuda_probe)
target_link_libraries(cuda_probe PRIVATE cuda_probe_main xgrad::cuda)
# As clang links: if libcuda were among the libraries, the probe would not start without a driver.
target_link_options(cuda_probe PRIVATE LINKER:--no-as-needed)

# The real platform, above a runtime that plays machines with two GPUs, none or a faulty one.
add_library(cuda_runtime_double OBJECT emulator/runtime.cpp)
xgrad_own_target(cuda_runtime_double)
target_link_libraries(cuda_runtime_double PUBLIC xgrad::cuda CUDA::cudart)
xgrad_program(cuda_probe_of_double)
target_link_libraries(cuda_probe_of_double PRIVATE cuda_probe_main cuda_runtime_double)
xgrad_program(cuda_devices emulator/devices.cpp)
target_link_libraries(cuda_devices PRIVATE cuda_runtime_double)

set(cache XGRAD_CUDA_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
catch_discover_tests(cuda_emulated PROPERTIES LABELS cuda ENVIRONMENT ${cache})
add_test(NAME "cuda: all of it with threads in reverse order" COMMAND cuda_emulated)
add_test(NAME "cuda: no GPU is a clean error" COMMAND cuda_probe)
add_test(NAME "cuda: all of it on a real GPU" COMMAND cuda_probe $<TARGET_FILE:cuda_on_gpu>)
set_tests_properties("cuda: all of it with threads in reverse order" PROPERTIES LABELS cuda
                     ENVIRONMENT "${cache};XGRAD_EMULATOR_REVERSED=1" DEPENDS "cuda: every elementwise op")
set_tests_properties("cuda: no GPU is a clean error" "cuda: all of it on a real GPU" PROPERTIES
                     LABELS cuda ENVIRONMENT ${cache} SKIP_REGULAR_EXPRESSION "skipped: no GPU")

add_test(NAME "cuda: the probe's verdicts and the default architectures"
         COMMAND ${CMAKE_COMMAND} -DPROBE=$<TARGET_FILE:cuda_probe_of_double>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/verdicts.cmake)
add_test(NAME "cuda: threads use the GPU that xgrad was given" COMMAND cuda_devices)
add_test(NAME "cuda: threads use the GPU that the host made current" COMMAND cuda_devices host)
set_tests_properties("cuda: the probe's verdicts and the default architectures"
                     "cuda: threads use the GPU that xgrad was given"
                     "cuda: threads use the GPU that the host made current" PROPERTIES LABELS cuda)

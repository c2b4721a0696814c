# The same tests are linked twice: with the emulator, and with xgrad::cuda for a real GPU.
find_package(CUDAToolkit REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/xgradCuda.cmake)

add_library(cuda_tests OBJECT arrays.cpp hosts.cpp layers.cpp matrices.cpp replays.cpp
            statements.cpp sums.cpp training.cpp ../support/expect.cpp ../support/files.cpp)
xgrad_own_target(cuda_tests)
set_target_properties(cuda_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 UNITY_BUILD_CODE_BEFORE_INCLUDE
                      "// NOLINTNEXTLINE(bugprone-suspicious-include)")
target_compile_options(cuda_tests PRIVATE -O0)  # the kernels are what is tested
target_compile_definitions(cuda_tests PUBLIC XGRAD_DEFINITIONS)  # as xgrad::cuda would have it
target_link_libraries(cuda_tests PUBLIC test_main xgrad::runtime)
target_include_directories(cuda_tests SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

# The library above the emulator. None of NVIDIA's is linked but NVRTC, so no call can slip past.
add_library(cuda_emulator STATIC emulator/kernels.cpp emulator/libraries.cpp emulator/load.cpp
            emulator/memory.cpp emulator/runtime.cpp emulator/threads.cpp
            $<TARGET_OBJECTS:xgrad_cuda_host>)
xgrad_own_target(cuda_emulator)
target_include_directories(cuda_emulator PUBLIC ${PROJECT_SOURCE_DIR}/cuda)
target_link_libraries(cuda_emulator PUBLIC xgrad::nvrtc)
set_source_files_properties(emulator/load.cpp PROPERTIES COMPILE_DEFINITIONS
    "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";DIALECT=\"${CMAKE_CURRENT_SOURCE_DIR}/emulator/dialect.hpp\";EMULATED_KERNELS=\"${CMAKE_CURRENT_BINARY_DIR}/emulated\"")

xgrad_program(cuda_emulated emulated.cpp counts.cpp)
target_compile_options(cuda_emulated PRIVATE -O0)
target_link_libraries(cuda_emulated PRIVATE cuda_tests cuda_emulator)
set_target_properties(cuda_emulated PROPERTIES ENABLE_EXPORTS ON UNITY_BUILD ON
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

add_executable(cuda_on_gpu $<TARGET_OBJECTS:cuda_tests>)
target_link_libraries(cuda_on_gpu PRIVATE xgrad::cuda CUDA::cudart test_main xgrad::runtime)
set_target_properties(cuda_on_gpu PROPERTIES LINKER_LANGUAGE CXX)

add_library(cuda_probe_main OBJECT probe.cpp)
xgrad_own_target(cuda_probe_main)
target_compile_options(cuda_probe_main PRIVATE -O0)
xgrad_program(cuda_probe)
target_link_libraries(cuda_probe PRIVATE cuda_probe_main xgrad::cuda)
# As clang links: if libcuda were among the libraries, the probe would not start without a driver.
target_link_options(cuda_probe PRIVATE LINKER:--no-as-needed)

xgrad_program(cuda_probe_emulated)
target_link_libraries(cuda_probe_emulated PRIVATE cuda_probe_main cuda_emulator)
xgrad_program(cuda_devices emulator/devices.cpp)
target_link_libraries(cuda_devices PRIVATE cuda_emulator)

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
         COMMAND ${CMAKE_COMMAND} -DPROBE=$<TARGET_FILE:cuda_probe_emulated>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/verdicts.cmake)
add_test(NAME "cuda: threads use the GPU that xgrad was given" COMMAND cuda_devices)
add_test(NAME "cuda: threads use the GPU that the host made current" COMMAND cuda_devices host)
set_tests_properties("cuda: the probe's verdicts and the default architectures"
                     "cuda: threads use the GPU that xgrad was given"
                     "cuda: threads use the GPU that the host made current" PROPERTIES LABELS cuda)

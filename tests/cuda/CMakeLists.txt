# The same tests are linked twice: with the emulator, and with xgrad::cuda for a real GPU.
find_package(CUDAToolkit REQUIRED)

add_library(cuda_tests OBJECT arrays.cpp statements.cpp training.cpp ../support/expect.cpp
            ../support/files.cpp)
xgrad_own_target(cuda_tests)
set_target_properties(cuda_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_CODE_BEFORE_INCLUDE
                      "// NOLINTNEXTLINE(bugprone-suspicious-include)")
target_compile_options(cuda_tests PRIVATE -O0)  # the kernels are what is tested
target_link_libraries(cuda_tests PUBLIC test_main)

xgrad_program(cuda_emulated emulated.cpp emulator/kernels.cpp emulator/platform.cpp
              emulator/threads.cpp)
set_source_files_properties(emulated.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(cuda_emulated PRIVATE ${PROJECT_SOURCE_DIR}/cuda)
target_link_libraries(cuda_emulated PRIVATE cuda_tests xgrad_cuda_host CUDA::nvrtc)
set_source_files_properties(emulator/platform.cpp PROPERTIES COMPILE_DEFINITIONS
    "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";DIALECT=\"${CMAKE_CURRENT_SOURCE_DIR}/emulator/dialect.hpp\";EMULATED_KERNELS=\"${CMAKE_CURRENT_BINARY_DIR}/emulated\"")
set_target_properties(cuda_emulated PROPERTIES ENABLE_EXPORTS ON)

add_executable(cuda_on_gpu $<TARGET_OBJECTS:cuda_tests>)
target_link_libraries(cuda_on_gpu PRIVATE xgrad::cuda test_main)
set_target_properties(cuda_on_gpu PROPERTIES LINKER_LANGUAGE CXX)
xgrad_program(cuda_probe probe.cpp)
target_link_libraries(cuda_probe PRIVATE xgrad::cuda)

set(cache XGRAD_CUDA_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
catch_discover_tests(cuda_emulated PROPERTIES LABELS cuda ENVIRONMENT ${cache})
add_test(NAME "cuda: all of it with threads in reverse order" COMMAND cuda_emulated)
add_test(NAME "cuda: no GPU is a clean error" COMMAND cuda_probe)
add_test(NAME "cuda: all of it on a real GPU" COMMAND cuda_probe $<TARGET_FILE:cuda_on_gpu>)
set_tests_properties("cuda: all of it with threads in reverse order" PROPERTIES LABELS cuda
                     ENVIRONMENT "${cache};XGRAD_EMULATOR_REVERSED=1" DEPENDS "cuda: every elementwise op")
set_tests_properties("cuda: no GPU is a clean error" "cuda: all of it on a real GPU" PROPERTIES
                     LABELS cuda ENVIRONMENT ${cache} SKIP_REGULAR_EXPRESSION "skipped:")

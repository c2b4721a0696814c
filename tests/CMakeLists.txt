find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
    message(FATAL_ERROR "The tests need Catch2: install catch2, or configure with -DBUILD_TESTING=OFF")
endif()
list(APPEND CMAKE_MODULE_PATH ${Catch2_DIR})
include(Catch)

add_library(test_main STATIC support/main.cpp)
xgrad_own_target(test_main)
target_compile_options(test_main PRIVATE -O0)
target_include_directories(test_main PUBLIC .)
target_compile_definitions(test_main PUBLIC TEST_FILES="${CMAKE_CURRENT_SOURCE_DIR}/reference/files")
target_link_libraries(test_main PUBLIC
                      $<IF:$<VERSION_LESS:${Catch2_VERSION},3>,Catch2::Catch2,Catch2::Catch2WithMain>)

set(XGRAD_SANITIZE OFF CACHE STRING
    "Build only the unit tests. ON: under ASan and UBSan, and one under TSan. thread: those on threads, under TSan")
option(XGRAD_QUICK_TESTS "Keep only the groups of the engine, the core and files, without the cases tagged [slow]" OFF)
if(XGRAD_SANITIZE STREQUAL thread)
    set(sanitize -fsanitize=thread)
    set(cases TEST_SPEC *thread*)
    target_link_options(test_main PUBLIC LINKER:-z,muldefs)  # TSan's operator new comes before the tests'
elseif(XGRAD_SANITIZE)
    set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()
target_compile_options(test_main PUBLIC ${sanitize})
target_link_options(test_main PUBLIC ${sanitize})
target_compile_options(xgrad_runtime PRIVATE ${sanitize})

# Every file pays some seconds for the headers, so groups compile as one.
xgrad_program(xgrad_tests support/allocator.cpp support/system.cpp)
xgrad_unity(xgrad_tests)
set(XGRAD_TEST_FLAGS "" CACHE STRING "Further flags for the unit tests, with g++")
mark_as_advanced(XGRAD_TEST_FLAGS)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    xgrad_share_headers(xgrad_tests ${XGRAD_TEST_FLAGS})
endif()
function(test_group name)
    list(TRANSFORM ARGN APPEND .cpp OUTPUT_VARIABLE sources)
    target_sources(xgrad_tests PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
endfunction()

if(XGRAD_QUICK_TESTS)
    set(cases TEST_SPEC ~[slow]~[.])  # the random programs still run every op
else()
    test_group(arrays ops/along_axis ops/join ops/product ops/reduce ops/shape)
    test_group(elementwise ops/activation ops/arithmetic ops/comparison ops/exponential
               ops/piecewise ops/trigonometric)
    test_group(fitting fit/least_squares fit/mgh
               fit/minimize fit/verdicts ops/matrix)
    test_group(derivatives derivative/create_graph derivative/jacobian derivative/other_threads
               derivative/zero_wins)
    test_group(scalars lifted/apply_scalar lifted/vmap robust/random_scalar_code scalar/numbers)
    test_group(training check/check nn/layers nn/losses optim/optimizers optim/sparse
               robust/long_sums)
    test_group(sequences backend/cpu/threads nn/recurrent seq/functions seq/gru seq/ragged)
endif()
if(NOT WIN32)  # it stands between the library and BLAS, by the dynamic linker
    test_group(engine backend/cpu/blas)
endif()
test_group(engine backend/cpu/driver backend/cpu/loop_order
           expr/statement graph/apply graph/backward
           graph/checkpoint ops/loops)
test_group(core math/functions core/memory core/tensor robust/huge scalar/sparse scalar/tape)
test_group(files function/compile function/format function/function function/registry function/trace io/npy
           io/parameters io/replace_file io/safetensors robust/failures robust/random_programs seq/traced support/expect support/expect_op
           support/expect_op_test support/files support/plain)

# These compile hundreds of statements and run few, so they are not optimised. The linker keeps the
# first copy of an inline function, so they come last, even after the runtime.
if(NOT XGRAD_QUICK_TESTS)
    add_library(science_tests OBJECT ops/decompositions.cpp ops/parts.cpp ode/equations.cpp
                examples/pretrained.cpp function/stream.cpp io/resume.cpp nn/networks.cpp)
    xgrad_own_target(science_tests)
    xgrad_unity(science_tests)
    xgrad_share_headers(science_tests -O0)
    set(libraries xgrad::runtime $<TARGET_NAME_IF_EXISTS:xgrad::sundials>)
    if(TARGET xgrad::prob)
        list(APPEND libraries xgrad::prob)
        target_sources(science_tests PRIVATE prob/densities.cpp prob/multivariate.cpp prob/nuts.cpp)
        target_sources(xgrad_tests PRIVATE prob/posteriors.cpp)
        set_source_files_properties(prob/posteriors.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
    else()
        message(WARNING "Skipping the tests of <xgrad/prob.hpp>: they need Boost.Math (libboost-dev)")
    endif()
    get_target_property(sources science_tests SOURCES)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP science)
    if(TARGET xgrad::onnx)
        list(APPEND libraries xgrad::onnx)
        set(sources onnx/exports.cpp onnx/imports.cpp onnx/standard.cpp)
        target_sources(science_tests PRIVATE ${sources})
        set_source_files_properties(${sources} PROPERTIES UNITY_GROUP onnx)
        if(MINGW)  # or the object would have more names than its format takes
            target_compile_options(science_tests PRIVATE -O1)
        endif()
        add_test(NAME "ONNX's checker and ONNX Runtime take what is exported"
                 COMMAND sh -c [[exec "${XGRAD_ONNX_PYTHON:?skipped: it must have onnx/requirements.txt}" "$@"]] sh
                         ${CMAKE_CURRENT_SOURCE_DIR}/onnx/check_exports.py $<TARGET_FILE:xgrad_tests>)
        set_tests_properties("ONNX's checker and ONNX Runtime take what is exported"
                             PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
    else()
        message(WARNING "Skipping the tests of <xgrad/onnx.hpp>: they need protozero (libprotozero-dev)")
    endif()
    find_package(Eigen3 3.4 QUIET NO_MODULE)
    if(Eigen3_FOUND)
        list(APPEND libraries Eigen3::Eigen)
        target_sources(science_tests PRIVATE eigen/matrices.cpp)
    endif()
    target_link_libraries(science_tests PRIVATE test_main ${libraries})
    target_link_libraries(xgrad_tests PRIVATE ${libraries} $<TARGET_OBJECTS:xgrad_runtime>
                          $<TARGET_OBJECTS:science_tests>)
    add_dependencies(xgrad_tests science_tests)
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND AND NOT XGRAD_QUICK_TESTS)
    test_group(training examples/dataset)
    target_link_libraries(xgrad_tests PRIVATE ZLIB::ZLIB)
endif()

target_link_libraries(xgrad_tests PRIVATE test_main $<$<BOOL:${MINGW}>:quadmath>)
# Each case runs alone with several threads.
catch_discover_tests(xgrad_tests ${cases} PROPERTIES LABELS unit ENVIRONMENT OMP_NUM_THREADS=3
                     SKIP_REGULAR_EXPRESSION "skipped:")
xgrad_plugin(test_plugin function/plugin.cpp)
xgrad_plugin(foreign_plugin function/foreign_plugin.cpp)
add_dependencies(xgrad_tests test_plugin foreign_plugin)
target_compile_definitions(xgrad_tests PRIVATE TEST_PLUGIN="$<TARGET_FILE:test_plugin>"
                           FOREIGN_PLUGIN="$<TARGET_FILE:foreign_plugin>")

xgrad_header_only_program(host_threads robust/host_threads.cpp)
set_source_files_properties(robust/host_threads.cpp PROPERTIES COMPILE_OPTIONS "-O0;-fno-openmp")
add_test(NAME "a host's threads share graphs, without OpenMP" COMMAND host_threads)
set_tests_properties("a host's threads share graphs, without OpenMP" PROPERTIES
                     ENVIRONMENT OPENBLAS_NUM_THREADS=1 LABELS threads)
if(XGRAD_SANITIZE)
    target_compile_options(host_threads PRIVATE -fsanitize=thread)
    target_link_options(host_threads PRIVATE -fsanitize=thread)
    return()
endif()

add_test(NAME "every case, in one process and on one thread" COMMAND xgrad_tests ~[long]~[.])
set_tests_properties("every case, in one process and on one thread" PROPERTIES
                     ENVIRONMENT "OMP_NUM_THREADS=1;OPENBLAS_NUM_THREADS=1")

# The largest files come first, so that no core waits at the end.
if(XGRAD_CUDA)
    add_subdirectory(cuda)
endif()
add_subdirectory(project)
if(XGRAD_TEST_DOCS)
    add_subdirectory(released)
endif()
if(TARGET xgrad::mpi)
    add_subdirectory(mpi)
endif()

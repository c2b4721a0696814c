cmake_minimum_required(VERSION 3.22)

file(STRINGS include/xgrad/core/config.hpp xgrad_version_line REGEX "define XGRAD_VERSION")
string(REGEX MATCH "[0-9.]+" xgrad_version "${xgrad_version_line}")
project(xgrad VERSION ${xgrad_version} LANGUAGES CXX
        DESCRIPTION "Fused automatic differentiation for C++20")

option(XGRAD_OPENMP "Link OpenMP where the compiler has it" ON)
option(XGRAD_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(XGRAD_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(XGRAD_WERROR "Treat warnings in xgrad's own programs as errors" OFF)

add_library(xgrad INTERFACE)
add_library(xgrad::xgrad ALIAS xgrad)
target_compile_features(xgrad INTERFACE cxx_std_20)
target_include_directories(xgrad INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

include(cmake/xgradDependencies.cmake)
if(xgrad_missing)
    message(FATAL_ERROR "${xgrad_missing}")
endif()
target_link_libraries(xgrad INTERFACE xgrad::dependencies)

include(cmake/install.cmake)
include(cmake/programs.cmake)

if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests" ON)
    enable_testing()
endif()
if(XGRAD_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    add_subdirectory(tests)
endif()
if(XGRAD_BUILD_BENCHMARKS)
    add_subdirectory(bench)
endif()

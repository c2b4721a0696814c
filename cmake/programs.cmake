# How xgrad's own tests, examples and benchmarks are built. None of this reaches a host.

option(XGRAD_PRECOMPILE "Precompile the headers for xgrad's own programs, with g++" OFF)
mark_as_advanced(XGRAD_PRECOMPILE)
set(CMAKE_PCH_PROLOGUE "")  # which would make system headers of ours, and hide their warnings

find_program(XGRAD_CCACHE ccache)

function(xgrad_own_target target)
    target_link_libraries(${target} PRIVATE xgrad::xgrad)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                           $<$<BOOL:${XGRAD_WERROR}>:-Werror>)
    set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
    if(XGRAD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
        set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER ${XGRAD_CCACHE})
    endif()
endfunction()

# For what tests or times the headers alone, or has flags of its own.
function(xgrad_header_only_program target)
    add_executable(${target} ${ARGN})
    xgrad_own_target(${target})
endfunction()

function(xgrad_program target)
    xgrad_header_only_program(${target} ${ARGN})
    target_link_libraries(${target} PRIVATE xgrad::runtime)
endfunction()

function(xgrad_plugin target)
    add_library(${target} MODULE ${ARGN})
    xgrad_own_target(${target})
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endfunction()

# Sources that have the same UNITY_GROUP compile as one.
function(xgrad_unity target)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                          UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# Gives a target the flags that follow. With XGRAD_PRECOMPILE, all that have the same ones start from
# one <xgrad/xgrad.hpp>. That is for those that link xgrad::runtime and not xgrad::cuda.
function(xgrad_share_headers target)
    target_compile_options(${target} PRIVATE ${ARGN})
    if(NOT XGRAD_PRECOMPILE)
        return()
    endif()
    string(MAKE_C_IDENTIFIER "headers${ARGN}" headers)
    if(NOT TARGET ${headers})
        file(CONFIGURE OUTPUT ${headers}.cpp CONTENT "")
        add_library(${headers} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${headers}.cpp)
        xgrad_own_target(${headers})
        target_link_libraries(${headers} PRIVATE xgrad::runtime)
        target_compile_options(${headers} PRIVATE ${ARGN})
        target_precompile_headers(${headers} PRIVATE <xgrad/xgrad.hpp>)
    endif()
    target_precompile_headers(${target} REUSE_FROM ${headers})
endfunction()

# How xgrad's own tests, examples and benchmarks are built. None of this reaches a host.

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

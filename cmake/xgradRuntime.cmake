# Defines xgrad::runtime, for xgrad's own build and for an installed copy alike. It is built from
# source, and only if a host links it, since it must have that host's flags.
if(NOT TARGET xgrad::runtime)
    set(xgrad_sources function.cpp derivative.cpp ops.cpp engine.cpp)
    list(TRANSFORM xgrad_sources PREPEND ${xgrad_runtime_dir}/)
    add_library(xgrad_runtime STATIC EXCLUDE_FROM_ALL ${xgrad_sources})
    add_library(xgrad::runtime ALIAS xgrad_runtime)
    target_link_libraries(xgrad_runtime PUBLIC xgrad::xgrad)
    target_compile_definitions(xgrad_runtime PUBLIC XGRAD_RUNTIME)
    set_target_properties(xgrad_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON
                          VISIBILITY_INLINES_HIDDEN ON EXPORT_COMPILE_COMMANDS OFF)
endif()

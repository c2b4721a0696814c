# Both libraries are made of one object, and the host exports nothing to them.
add_compile_options(-O0 -fno-rtti)
add_library(module_code OBJECT library.cpp)
set_target_properties(module_code PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON)
add_library(linked_module SHARED $<TARGET_OBJECTS:module_code>)
add_library(opened_module MODULE $<TARGET_OBJECTS:module_code>)
foreach(target module_code linked_module opened_module)
    xgrad_own_target(${target})
endforeach()

xgrad_header_only_program(modules_host host.cpp)
add_dependencies(modules_host opened_module)
target_link_libraries(modules_host PRIVATE linked_module ${CMAKE_DL_LIBS})
target_compile_definitions(modules_host PRIVATE OPENED_LIBRARY="$<TARGET_FILE:opened_module>")
add_test(NAME "a host with shared libraries, threads and a fork" COMMAND modules_host)
set_tests_properties("a host with shared libraries, threads and a fork" PROPERTIES LABELS threads)

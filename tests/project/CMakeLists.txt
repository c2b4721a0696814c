# Tests of the project as a whole: its layers, its docs, and how hosts build against it.

add_test(NAME "includes point down the layers"
         COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

add_test(NAME "every built-in op can be loaded"
         COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/loadable.cmake)

add_test(NAME "the headers keep to their own names and print nothing"
         COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/manners.cmake)

# Unoptimised, nothing is inlined, so the linker would merge whatever the two files share.
xgrad_header_only_program(two_files two_files_a.cpp two_files_b.cpp)
target_compile_options(two_files PRIVATE -O0)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(two_files_b.cpp PROPERTIES COMPILE_OPTIONS -march=x86-64)
endif()
find_path(XGRAD_EIGEN_INCLUDE_DIR Eigen/Dense PATH_SUFFIXES eigen3)
if(XGRAD_EIGEN_INCLUDE_DIR)
    target_include_directories(two_files SYSTEM PRIVATE ${XGRAD_EIGEN_INCLUDE_DIR})
endif()
add_test(NAME "a demanding host links and runs" COMMAND two_files)
add_subdirectory(modules)

get_target_property(flags xgrad::dependencies INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM flags /usr/include)
list(TRANSFORM flags PREPEND -isystem)
list(JOIN flags " " flags)
set(script ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${flags}")
add_test(NAME "each common mistake is one compile error"
         COMMAND ${script} -P ${CMAKE_CURRENT_SOURCE_DIR}/mistakes.cmake)
set(parts "")
foreach(part mpi onnx prob sundials)
    if(TARGET xgrad::${part})
        string(APPEND parts " ${part}")
    endif()
endforeach()
foreach(way package FetchContent compiler)
    add_test(NAME "a host fits a curve, by ${way}"
             COMMAND ${script} -DWAY=${way} "-DGENERATOR=${CMAKE_GENERATOR}" "-DPARTS=${parts}"
                     -DEIGEN=${XGRAD_EIGEN_INCLUDE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/hosts.cmake)
endforeach()

# The C++ blocks of a page are put together into one program, which must run without an error.
option(XGRAD_TEST_DOCS "Compile and run the code of every page, and not only the README's" OFF)
set(pages README.md)
if(XGRAD_TEST_DOCS)
    file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/*.md
         ${PROJECT_SOURCE_DIR}/docs/*.md)
endif()
foreach(page ${pages})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
    file(STRINGS ${PROJECT_SOURCE_DIR}/${page} blocks REGEX "```cpp")
    if(NOT blocks)
        continue()
    endif()
    get_filename_component(name ${page} NAME_WE)
    string(TOLOWER "docs_${name}" name)
    add_custom_command(OUTPUT ${name}.cpp
                       COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/${page} -DOUTPUT=${name}.cpp
                               -P ${CMAKE_CURRENT_SOURCE_DIR}/extract_code.cmake
                       DEPENDS ${PROJECT_SOURCE_DIR}/${page} extract_code.cmake)
    if(NOT name MATCHES "docs_(contributing|cuda|parallel|readme)")
        list(APPEND merged ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
        add_test(NAME "the code in ${page} runs" COMMAND docs_pages ${name})
        continue()
    endif()
    xgrad_program(${name} ${name}.cpp)
    xgrad_share_headers(${name} -O0)  # quicker to build, and tests debug builds
    if(name STREQUAL docs_parallel)
        target_link_libraries(${name} PRIVATE xgrad::mpi)  # and tests/mpi runs it
    else()
        add_test(NAME "the code in ${page} runs" COMMAND ${name})
    endif()
endforeach()

function(merged_program target)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/merge_programs.cmake)
    add_custom_command(OUTPUT ${target}.cpp
                       COMMAND ${CMAKE_COMMAND} "-DPROGRAMS=${ARGN}" -DOUTPUT=${target}.cpp -P ${script}
                       DEPENDS ${ARGN} ${script} VERBATIM)
    xgrad_program(${target} ${target}.cpp)
    xgrad_share_headers(${target} -O0)
endfunction()
if(XGRAD_TEST_DOCS)
    merged_program(docs_pages ${merged})
    target_link_libraries(docs_pages PRIVATE xgrad::onnx xgrad::prob xgrad::sundials)
endif()
if(XGRAD_CUDA AND XGRAD_TEST_DOCS)
    target_link_libraries(docs_cuda PRIVATE xgrad::cuda)
    set_target_properties(docs_cuda PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
add_test(NAME "the code in docs/examples is that of the examples"
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/excerpts.cmake)

# Other vendors' headers and libraries. Each is skipped where it is not installed.
add_subdirectory(blas)

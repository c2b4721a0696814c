# Tests of the project as a whole: its layers, its docs, and how hosts build against it.

add_test(NAME "includes point down the layers"
         COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

add_test(NAME "every built-in op can be loaded"
         COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/loadable.cmake)

xgrad_program(two_files two_files_a.cpp two_files_b.cpp)
add_test(NAME "two files include everything after hostile macros" COMMAND two_files)

get_target_property(dependency_dirs xgrad::dependencies INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM dependency_dirs /usr/include)
list(TRANSFORM dependency_dirs PREPEND -isystem)
function(expect_compile_error name flag message)
    add_test(NAME "${name} is a compile error"
             COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                     ${dependency_dirs} ${flag} ${CMAKE_CURRENT_SOURCE_DIR}/mistakes.cpp)
    set_tests_properties("${name} is a compile error"
                         PROPERTIES PASS_REGULAR_EXPRESSION "error[^\n]*${message}")
endfunction()
expect_compile_error("float with double" -DMIXED_TYPES "convert one with xg::cast")
expect_compile_error("arithmetic on Indices" -DINDEX_ARITHMETIC "Indices have no arithmetic")
expect_compile_error("fast math" -ffast-math "add -fno-fast-math")

# Installs xgrad, and builds the curve fit against that copy.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME "xgrad installs" COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME "a host finds the package and fits a curve"
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/host
                 ${CMAKE_CURRENT_BINARY_DIR}/host --build-generator ${CMAKE_GENERATOR}
                 --build-options -Dxgrad_ROOT=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                 --test-command host)
set_tests_properties("xgrad installs" PROPERTIES FIXTURES_SETUP installed)
set_tests_properties("a host finds the package and fits a curve" PROPERTIES
                     FIXTURES_REQUIRED installed PASS_REGULAR_EXPRESSION "a = 2.5, k = 1.3")

# The C++ blocks of a page are put together into one program, which must run without an error.
option(XGRAD_TEST_DOCS "Compile and run the code of every page, and not only the README's" OFF)
set(pages README.md)
if(XGRAD_TEST_DOCS)
    list(APPEND pages docs/tutorial.md docs/cuda.md docs/files.md docs/fitting.md docs/sequences.md)
endif()
foreach(page ${pages})
    get_filename_component(name ${page} NAME_WE)
    string(TOLOWER "docs_${name}" name)
    add_custom_command(OUTPUT ${name}.cpp
                       COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/${page} -DOUTPUT=${name}.cpp
                               -P ${CMAKE_CURRENT_SOURCE_DIR}/extract_code.cmake
                       DEPENDS ${PROJECT_SOURCE_DIR}/${page} extract_code.cmake)
    xgrad_program(${name} ${name}.cpp)
    target_compile_options(${name} PRIVATE -O0)  # quicker to build, and tests debug builds
    add_test(NAME "the code in ${page} runs" COMMAND ${name})
endforeach()
if(XGRAD_CUDA AND XGRAD_TEST_DOCS)
    target_link_libraries(docs_cuda PRIVATE xgrad::cuda)
endif()
add_test(NAME "the code in docs/examples is that of the examples"
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/excerpts.cmake)

# Each numbered case of mistakes.cpp gives one error, with the text of its comment.
cmake_minimum_required(VERSION 3.22)
separate_arguments(flags UNIX_COMMAND "${FLAGS} $ENV{CXXFLAGS}")
set(compile ${COMPILER} -std=c++20 -I${ROOT}/include ${flags})
set(source ${ROOT}/tests/project/mistakes.cpp)

# With the headers precompiled, a case takes a second.
file(STRINGS ${source} includes REGEX "^#include")
list(JOIN includes "\n" includes)
file(WRITE mistakes.hpp "${includes}\n")
execute_process(COMMAND ${compile} -c -xc++-header mistakes.hpp -o mistakes.hpp.gch COMMAND_ERROR_IS_FATAL ANY)
list(APPEND compile -include mistakes.hpp -fsyntax-only ${source})
execute_process(COMMAND ${compile} -DMISTAKE=0 COMMAND_ERROR_IS_FATAL ANY)

file(STRINGS ${source} cases REGEX "if MISTAKE == ")
foreach(case ${cases})
    string(REGEX MATCH "([0-9]+) +// (.*)" unused "${case}")
    set(text "${CMAKE_MATCH_2}")
    execute_process(COMMAND ${compile} -DMISTAKE=${CMAKE_MATCH_1} ERROR_VARIABLE output)
    string(REGEX MATCHALL " error: " errors "${output}")
    list(LENGTH errors count)
    string(FIND "${output}" "${text}" found)
    if(NOT count EQUAL 1 OR found EQUAL -1)
        message(SEND_ERROR "${case}\n${output}")
    endif()
endforeach()
file(REMOVE mistakes.hpp.gch)

execute_process(COMMAND ${COMPILER} -std=c++20 -ffast-math -fsyntax-only -xc++ ${ROOT}/include/xgrad/core/errors.hpp -I${ROOT}/include
                ERROR_VARIABLE output)
if(NOT cases OR NOT output MATCHES "error[^\n]*add -fno-fast-math")
    message(FATAL_ERROR "with -ffast-math:\n${output}")
endif()

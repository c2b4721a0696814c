# Compiles a host that includes the headers BEFORE, then xgrad's declarations of BLAS and LAPACK,
# then the headers AFTER, and uses their function USED. OWN names the header of xgrad.
cmake_minimum_required(VERSION 3.22)
separate_arguments(flags UNIX_COMMAND "${FLAGS} $ENV{CXXFLAGS}")
separate_arguments(headers UNIX_COMMAND "${BEFORE} xgrad/backend/cpu/${OWN} ${AFTER}")
set(text "")
foreach(header ${headers})
    string(APPEND text "#if !__has_include(<${header}>)\n#error absent\n#endif\n#include <${header}>\n")
endforeach()
string(SHA1 name "${flags}${text}")
file(WRITE ${name}.cxx "${text}auto* used = &${USED};\n")
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only -Wall -Wextra -Werror -I${ROOT}/include
                        ${flags} ${name}.cxx
                RESULT_VARIABLE status ERROR_VARIABLE complaint)
if(complaint MATCHES "absent")
    message("skipped: one of ${headers} is not installed")
elseif(NOT status EQUAL 0)
    message(FATAL_ERROR "${complaint}")
endif()

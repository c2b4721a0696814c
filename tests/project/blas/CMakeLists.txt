# One object file serves every library, as a host's does.
add_library(blas_routines OBJECT libraries.cpp)
xgrad_own_target(blas_routines)
target_compile_options(blas_routines PRIVATE -O0)

function(test_library name bits)
    if(ARGN MATCHES NOTFOUND)
        add_test(NAME "blas: runs on ${name}" COMMAND ${CMAKE_COMMAND} -E echo "skipped: it is not installed")
    else()
        add_executable(blas_${name} $<TARGET_OBJECTS:blas_routines>)
        target_link_libraries(blas_${name} PRIVATE ${ARGN} Threads::Threads
                              $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
        add_test(NAME "blas: runs on ${name}" COMMAND blas_${name})
    endif()
    set_tests_properties("blas: runs on ${name}" PROPERTIES PASS_REGULAR_EXPRESSION "${bits}-bit integers"
                         SKIP_REGULAR_EXPRESSION "skipped:")
endfunction()

find_library(XGRAD_NETLIB_BLAS blas/libblas.so)
find_library(XGRAD_NETLIB_LAPACK lapack/liblapack.so)
find_library(XGRAD_OPENBLAS64 libopenblas64.so.0)
test_library(netlib 32 ${XGRAD_NETLIB_LAPACK} ${XGRAD_NETLIB_BLAS})
test_library(openblas64 64 ${XGRAD_OPENBLAS64})

function(test_headers name own before after used)
    list(JOIN ARGN " " more)
    add_test(NAME "blas: ${name}"
             COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
                     "-DFLAGS=${more} ${flags}" -DOWN=${own} "-DBEFORE=${before}" "-DAFTER=${after}"
                     -DUSED=${used} -P ${CMAKE_CURRENT_SOURCE_DIR}/headers.cmake)
    set_tests_properties("blas: ${name}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endfunction()

# Only cblas_headers.hpp declares anything global, and it compiles in a moment.
test_headers("GSL before xgrad" cblas_headers.hpp gsl/gsl_blas.h "" cblas_ddot)
test_headers("GSL after xgrad" cblas_headers.hpp "" "gsl/gsl_cblas.h gsl/gsl_blas.h" gsl_blas_dgemm)
test_headers("LAPACKE after xgrad" lapack.hpp "" lapacke.h dgetrf_)

test_headers("Netlib's cblas.h with xtensor-blas" cblas_headers.hpp "complex cblas-netlib.h"
             "xtensor-blas/xblas_config.hpp xflens/cxxblas/cxxblas.cxx" cblas_ddot)

# MKL is large, so unless it is installed, a header that clashes as its own does stands in.
find_path(XGRAD_MKL_INCLUDE_DIR mkl_cblas.h HINTS ENV MKLROOT PATH_SUFFIXES include mkl)
set(mkl ${XGRAD_MKL_INCLUDE_DIR})
if(NOT mkl)
    set(mkl ${CMAKE_CURRENT_BINARY_DIR}/mkl)
    file(CONFIGURE OUTPUT ${mkl}/mkl_cblas.h CONTENT
         "enum CBLAS_LAYOUT { CblasRowMajor = 101 };\nextern \"C\" void cblas_sgemm_batch(CBLAS_LAYOUT);\n")
endif()
test_headers("MKL after xgrad" cblas_headers.hpp "" mkl_cblas.h cblas_sgemm_batch -isystem${mkl})

# Finds what xgrad stands on, for its own build and for hosts of an installed copy alike. Defines
# the target xgrad::dependencies, or says in xgrad_missing what to install.
#
# The header-only libraries are found by their headers: their own CMake packages pin one another's
# versions and add compiler flags that a host did not ask for.

set(xgrad_missing "")
if(TARGET xgrad::dependencies)
    return()
endif()

set(xgrad_include_dirs "")
function(xgrad_find_headers variable header debian conda)
    find_path(${variable} NAMES ${header})
    if(${variable})
        set(xgrad_include_dirs ${xgrad_include_dirs} ${${variable}} PARENT_SCOPE)
    else()
        set(xgrad_missing
            "${xgrad_missing}xgrad needs ${conda}: install ${debian}, or ${conda} from conda-forge.\n"
            PARENT_SCOPE)
    endif()
endfunction()

xgrad_find_headers(XGRAD_XTENSOR_INCLUDE_DIR xtensor.hpp libxtensor-dev xtensor)
xgrad_find_headers(XGRAD_XTL_INCLUDE_DIR xtl/xtl_config.hpp xtl-dev xtl)
xgrad_find_headers(XGRAD_XSIMD_INCLUDE_DIR xsimd/xsimd.hpp libxsimd-dev xsimd)
xgrad_find_headers(XGRAD_JSON_INCLUDE_DIR nlohmann/json.hpp nlohmann-json3-dev nlohmann_json)

# xgrad includes none of xtensor-blas, but a host may count on its being on the include path.
find_path(XGRAD_XTENSOR_BLAS_INCLUDE_DIR xtensor-blas/xblas_config.hpp)
if(XGRAD_XTENSOR_BLAS_INCLUDE_DIR)
    list(APPEND xgrad_include_dirs ${XGRAD_XTENSOR_BLAS_INCLUDE_DIR})
endif()

# OpenBLAS, unless the host chose a vendor or has only another.
if(NOT TARGET BLAS::BLAS AND NOT DEFINED BLA_VENDOR)
    set(BLA_VENDOR OpenBLAS)
    find_package(BLAS QUIET)
    unset(BLA_VENDOR)
endif()
if(NOT TARGET BLAS::BLAS)
    find_package(BLAS QUIET)
endif()
if(NOT TARGET BLAS::BLAS)
    string(APPEND xgrad_missing
           "xgrad needs a BLAS: install libopenblas-dev, or openblas from conda-forge.\n")
endif()
if(xgrad_missing)
    return()
endif()

add_library(xgrad::dependencies INTERFACE IMPORTED)
list(REMOVE_DUPLICATES xgrad_include_dirs)
target_include_directories(xgrad::dependencies INTERFACE ${xgrad_include_dirs})
find_package(Threads REQUIRED)
target_link_libraries(xgrad::dependencies INTERFACE BLAS::BLAS Threads::Threads ${CMAKE_DL_LIBS})

# Objects have more sections than the plain format takes. core/platform.hpp explains the other flags.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(xgrad::dependencies INTERFACE
                           "$<$<COMPILE_LANGUAGE:CXX>:-fno-ipa-ra;-Wa,-mbig-obj;-Wa,-muse-unaligned-vector-move>")
    target_compile_definitions(xgrad::dependencies INTERFACE XGRAD_MINGW_FLAGS)
endif()

# libc++ tells exceptions apart by the addresses of their names, so a plug-in must see the program's.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_link_options(xgrad::dependencies INTERFACE "LINKER:--export-dynamic-symbol=_ZTSN2xg*")
endif()

# OpenBLAS includes LAPACK; with other libraries, the matrix ops and least_squares need one.
if(NOT BLAS_LIBRARIES MATCHES "openblas" AND NOT TARGET LAPACK::LAPACK)
    find_package(LAPACK QUIET)
endif()
if(TARGET LAPACK::LAPACK)
    target_link_libraries(xgrad::dependencies INTERFACE LAPACK::LAPACK)
endif()

if(XGRAD_OPENMP OR NOT DEFINED XGRAD_OPENMP)
    find_package(OpenMP QUIET COMPONENTS CXX)
    if(TARGET OpenMP::OpenMP_CXX)
        target_link_libraries(xgrad::dependencies INTERFACE OpenMP::OpenMP_CXX)
    endif()
endif()

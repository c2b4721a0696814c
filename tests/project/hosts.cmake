# Builds and runs the curve fit outside the checkout, in the way that WAY names.
cmake_minimum_required(VERSION 3.22)

function(run)
    execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${work} RESULT_VARIABLE status
                    OUTPUT_VARIABLE output ERROR_VARIABLE output)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "${ARGN}\n${output}")
    endif()
    set(output "${output}" PARENT_SCOPE)
endfunction()

execute_process(COMMAND mktemp -d OUTPUT_VARIABLE work OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY ${ROOT}/tests/project/host/CMakeLists.txt ${ROOT}/examples/curve_fit.cpp DESTINATION ${work})
set(configure ${CMAKE_COMMAND} -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
              -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)

if(WAY STREQUAL "package")
    run(${configure} -S ${ROOT} -B packing -DBUILD_TESTING=OFF)
    run(${CMAKE_CPACK_COMMAND} --config packing/CPackConfig.cmake -B packing)
    file(GLOB archive ${work}/packing/xgrad-*.tar.gz)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${work}/unpacked)
    file(REMOVE_RECURSE ${work}/packing)
    file(GLOB prefix ${work}/unpacked/*)
    set(source -Dxgrad_ROOT=${prefix})

    execute_process(COMMAND ${configure} -S . -B lacking ${source} -DCMAKE_FIND_ROOT_PATH=${work}
                            -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
                    WORKING_DIRECTORY ${work} OUTPUT_QUIET ERROR_VARIABLE complaint)
    if(NOT complaint MATCHES "xgrad needs xsimd: install libxsimd-dev")
        message(FATAL_ERROR "without its dependencies, it says:\n${complaint}")
    endif()

    execute_process(COMMAND ${configure} -S . -B no_mpi ${source} -DWITH_MPI=ON -DMPI_CXX_COMPILER=/bin/false
                            -DMPI_SKIP_GUESSING=ON
                    WORKING_DIRECTORY ${work} OUTPUT_QUIET ERROR_VARIABLE complaint)
    if(NOT complaint MATCHES "xgrad::mpi")
        message(FATAL_ERROR "without MPI, its target is still defined:\n${complaint}")
    endif()
elseif(WAY STREQUAL "FetchContent")
    foreach(part CMakeLists.txt LICENSE README.md cmake include runtime)
        file(COPY ${ROOT}/${part} DESTINATION ${work}/remote)
    endforeach()
    run(git init -q -b main remote)
    run(git -C remote add .)
    run(git -C remote -c user.name=host -c user.email=host@localhost -c commit.gpgsign=false commit -qm copy)
    set(source -DXGRAD_URL=file://${work}/remote)
endif()

if(source)
    run(${configure} -S . -B build ${source} -DWITH_MPI=${WITH_MPI})
    run(${CMAKE_COMMAND} --build build)
    file(READ ${work}/build/compile_commands.json commands)
    separate_arguments(own_flags UNIX_COMMAND "$ENV{CXXFLAGS}")
    foreach(flag ${own_flags})
        string(REPLACE "${flag}" "" commands "${commands}")
    endforeach()
    if(commands MATCHES " -(march|O|W)" OR commands MATCHES "\"file\".*\"file\"")
        message(FATAL_ERROR "xgrad added flags or programs to its host:\n${commands}")
    endif()
    run(build/host)
else()
    file(COPY ${ROOT}/include DESTINATION ${work})
    separate_arguments(flags UNIX_COMMAND "${FLAGS} $ENV{CXXFLAGS} $ENV{LDFLAGS}")
    run(${COMPILER} -std=c++20 -I include ${flags} curve_fit.cpp -lopenblas -o host)
    run(./host)
endif()
if(NOT output STREQUAL "a = 2.5, k = 1.3\n")
    message(FATAL_ERROR "it printed: ${output}")
endif()
file(REMOVE_RECURSE ${work})

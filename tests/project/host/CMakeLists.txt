# A host project. It takes xgrad from XGRAD_URL if that is set, and else from an installed copy.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

if(XGRAD_URL)
    include(FetchContent)
    FetchContent_Declare(xgrad GIT_REPOSITORY ${XGRAD_URL} GIT_TAG main)
    FetchContent_MakeAvailable(xgrad)
else()
    find_package(xgrad 0.1 REQUIRED)
endif()

add_executable(host curve_fit.cpp)
target_link_libraries(host PRIVATE xgrad::xgrad)
if(WITH_MPI)
    target_link_libraries(host PRIVATE xgrad::mpi)
endif()

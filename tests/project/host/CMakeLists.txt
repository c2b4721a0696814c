# A host project. It takes xgrad from XGRAD_URL if that is set, and else from an installed copy.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)
set(SOURCE curve_fit.cpp CACHE STRING "Its program")
set(PARTS "" CACHE STRING "The optional parts of xgrad that it links")

if(XGRAD_URL)
    include(FetchContent)
    FetchContent_Declare(xgrad GIT_REPOSITORY ${XGRAD_URL} GIT_TAG main)
    FetchContent_MakeAvailable(xgrad)
else()
    find_package(xgrad 0.1 REQUIRED COMPONENTS ${PARTS})
endif()

add_executable(host ${SOURCE})
list(TRANSFORM PARTS PREPEND xgrad::)
target_link_libraries(host PRIVATE xgrad::xgrad ${PARTS})

# What find_package(xgrad) reads.
include("${CMAKE_CURRENT_LIST_DIR}/xgradDependencies.cmake")
if(xgrad_missing)
    set(xgrad_FOUND FALSE)
    set(xgrad_NOT_FOUND_MESSAGE "${xgrad_missing}")
    return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/xgradTargets.cmake")

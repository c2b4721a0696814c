# What find_package(xgrad) reads.
include("${CMAKE_CURRENT_LIST_DIR}/xgradDependencies.cmake")
if(xgrad_missing)
    set(xgrad_FOUND FALSE)
    set(xgrad_NOT_FOUND_MESSAGE "${xgrad_missing}")
    return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/xgradTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/xgradMpi.cmake")

# A host that does not link xgrad::cuda needs no toolkit, even if this copy was built with one.
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/xgradCudaTargets.cmake")
    find_package(CUDAToolkit QUIET)
    if(CUDAToolkit_FOUND)
        include("${CMAKE_CURRENT_LIST_DIR}/xgradCuda.cmake")
        include("${CMAKE_CURRENT_LIST_DIR}/xgradCudaTargets.cmake")
    endif()
endif()

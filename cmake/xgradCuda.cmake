# Defines xgrad::nvrtc once the CUDA toolkit is found, for xgrad's own build and for an installed
# copy alike. CUDA::nvrtc would also link libcuda, or the toolkit's stub of it, and a program would
# then not start without a driver. The runtime loads the driver itself.
if(NOT TARGET xgrad::nvrtc)
    add_library(xgrad::nvrtc INTERFACE IMPORTED)
    target_include_directories(xgrad::nvrtc INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
    target_link_libraries(xgrad::nvrtc INTERFACE ${CUDA_nvrtc_LIBRARY})
endif()

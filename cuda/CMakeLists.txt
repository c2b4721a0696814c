# The library xgrad::cuda. Only its kernels are compiled by nvcc.
find_package(CUDAToolkit 12.8 REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/xgradCuda.cmake)

file(READ device.cuh device_text)
file(CONFIGURE OUTPUT device_text.inc CONTENT "R\"cuda(@device_text@)cuda\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device.cuh)

# All but the kernels and their loading, which the tests' emulator builds in its own way.
add_library(xgrad_cuda_host OBJECT compile.cpp generate.cpp libraries.cpp platform.cpp
            products.cpp runtime.cpp statement.cpp)
xgrad_own_target(xgrad_cuda_host)
target_include_directories(xgrad_cuda_host PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(xgrad_cuda_host PRIVATE xgrad::nvrtc)

add_library(xgrad_cuda_kernels OBJECT data.cu many.cu math.cu order.cu recurrence.cu rows.cu
            systems.cu windows.cu)
target_include_directories(xgrad_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(xgrad_cuda_kernels PROPERTIES CUDA_ARCHITECTURES "${xgrad_cuda_architectures}")
# CMake knows C++20 for nvcc only from 3.25.2 on.
target_compile_options(xgrad_cuda_kernels PRIVATE -std=c++20 --extended-lambda --expt-relaxed-constexpr
                       $<$<BOOL:${XGRAD_WERROR}>:-Werror=all-warnings>)

add_library(xgrad_cuda STATIC load.cpp $<TARGET_OBJECTS:xgrad_cuda_host>
            $<TARGET_OBJECTS:xgrad_cuda_kernels>)
add_library(xgrad::cuda ALIAS xgrad_cuda)
xgrad_own_target(xgrad_cuda)
target_link_libraries(xgrad_cuda INTERFACE xgrad PRIVATE CUDA::cudart CUDA::cublas
                      CUDA::cusolver xgrad::nvrtc)
target_compile_definitions(xgrad_cuda INTERFACE XGRAD_HAS_CUDA)
set_target_properties(xgrad_cuda xgrad_cuda_host xgrad_cuda_kernels PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CUDA_RUNTIME_LIBRARY None)
set_target_properties(xgrad_cuda PROPERTIES EXPORT_NAME cuda LINKER_LANGUAGE CXX)

install(TARGETS xgrad_cuda EXPORT xgradCudaTargets)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/xgradCuda.cmake DESTINATION ${xgrad_package_dir})
install(EXPORT xgradCudaTargets NAMESPACE xgrad:: DESTINATION ${xgrad_package_dir})

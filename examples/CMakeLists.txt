xgrad_header_only_program(build_info build_info.cpp)
xgrad_header_only_program(curve_fit curve_fit.cpp)

xgrad_program(user_op user_op/main.cpp)
xgrad_plugin(times_plugin user_op/plugin.cpp)
add_dependencies(user_op times_plugin)
add_test(NAME "example: user_op" COMMAND user_op $<TARGET_FILE:times_plugin> times.safetensors)

# The file is in the folder that XGRAD_DATA_DIR names, or a variable that follows.
function(example_with_data name file output)
    xgrad_program(${name} ${name}/main.cpp)
    add_test(NAME "example: ${name}"
             COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${name}> -DFILE=${file} -DVARIABLE=${ARGN}
                     "-DOUTPUT=${output}" -P ${PROJECT_SOURCE_DIR}/tests/examples/with_data.cmake)
    set_tests_properties("example: ${name}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endfunction()
example_with_data(resnet resnet18.a1_in1k "new images: (9[0-9]|100)" XGRAD_MODELS_DIR)
example_with_data(minilm all-MiniLM-L6-v2 "0[.]645[01]  A kitten.*-0[.]020[45]  Interest" XGRAD_MODELS_DIR)
if(TARGET xgrad::onnx)
    example_with_data(onnx_tuning all-MiniLM-L6-v2 "from tuned.onnx: 0[.]9[0-9]* and -?0[.]0" XGRAD_MODELS_DIR)
    target_link_libraries(onnx_tuning PRIVATE xgrad::onnx)
endif()
example_with_data(speaker_id japanese_vowels.safetensors "test accuracy: (9[5-9]|100)")
example_with_data(pedal ts9_pedal.safetensors "1000 frames")
if(TARGET xgrad::prob)
    example_with_data(lynx_hare posteriors/lynx_hare.safetensors "hare births +0[.]5[3-6].*the fit is in")
    target_link_libraries(lynx_hare PRIVATE xgrad::prob)
endif()

# Each of these checks its own result.
function(checked_example name source)
    xgrad_program(${name} ${source})
    target_link_libraries(${name} PRIVATE ${ARGN})
    add_test(NAME "example: ${name}" COMMAND ${name})
endfunction()
foreach(name curve_errors gaussian_process greeks ode)
    checked_example(${name} fitting/${name}.cpp)
endforeach()

checked_example(amp amp/main.cpp)
checked_example(pinn higher/pinn.cpp)
checked_example(force_field higher/force_field.cpp)

# These need only <xgrad/scalar.hpp>.
find_path(XGRAD_ODEINT_INCLUDE_DIR boost/numeric/odeint.hpp)
if(XGRAD_ODEINT_INCLUDE_DIR)
    checked_example(with_odeint scalar/odeint.cpp)
    target_include_directories(with_odeint SYSTEM PRIVATE ${XGRAD_ODEINT_INCLUDE_DIR})
endif()
find_path(XGRAD_IPOPT_INCLUDE_DIR IpTNLP.hpp PATH_SUFFIXES coin-or coin)
find_library(XGRAD_IPOPT_LIBRARY ipopt)
if(XGRAD_IPOPT_INCLUDE_DIR AND XGRAD_IPOPT_LIBRARY)
    checked_example(with_ipopt scalar/ipopt.cpp ${XGRAD_IPOPT_LIBRARY})
    target_include_directories(with_ipopt SYSTEM PRIVATE ${XGRAD_IPOPT_INCLUDE_DIR})
    target_compile_definitions(with_ipopt PRIVATE HAVE_CSTDDEF)  # which Ipopt 3.11's headers ask for
endif()

find_package(Ceres QUIET)
if(Ceres_FOUND)
    checked_example(with_ceres solvers/ceres.cpp Ceres::ceres)
endif()
find_path(XGRAD_NLOPT_INCLUDE_DIR nlopt.hpp)
find_library(XGRAD_NLOPT_LIBRARY NAMES nlopt_cxx nlopt)
if(XGRAD_NLOPT_INCLUDE_DIR AND XGRAD_NLOPT_LIBRARY)
    checked_example(with_nlopt solvers/nlopt.cpp ${XGRAD_NLOPT_LIBRARY})
    target_include_directories(with_nlopt SYSTEM PRIVATE ${XGRAD_NLOPT_INCLUDE_DIR})
endif()

find_package(ZLIB)
if(ZLIB_FOUND)
    xgrad_program(fashion_mnist fashion_mnist/main.cpp)
    xgrad_program(fashion_evaluate fashion_mnist/evaluate.cpp)
    target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB $<TARGET_NAME_IF_EXISTS:xgrad::cuda>)
    if(TARGET xgrad::mpi)
        target_link_libraries(fashion_mnist PRIVATE xgrad::mpi)
        target_compile_definitions(fashion_mnist PRIVATE FASHION_MPI)
    endif()
    target_link_libraries(fashion_evaluate PRIVATE ZLIB::ZLIB)
    add_test(NAME "example: a saved Fashion-MNIST network keeps its accuracy"
             COMMAND ${CMAKE_COMMAND} -DTRAIN=$<TARGET_FILE:fashion_mnist>
                     -DEVALUATE=$<TARGET_FILE:fashion_evaluate>
                     -P ${PROJECT_SOURCE_DIR}/tests/examples/fashion_saved.cmake)
    set_tests_properties("example: a saved Fashion-MNIST network keeps its accuracy"
                         PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
else()
    message(STATUS "Skipping the fashion_mnist example: it needs zlib (zlib1g-dev)")
endif()

foreach(name amp curve_errors fashion_evaluate force_field gaussian_process greeks lynx_hare minilm ode
        onnx_tuning pedal pinn resnet speaker_id user_op with_ceres with_nlopt)
    if(TARGET ${name})
        xgrad_share_headers(${name})
    endif()
endforeach()

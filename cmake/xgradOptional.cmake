# Defines xgrad::prob where Boost.Math is found, xgrad::onnx where protozero is, and xgrad::sundials
# where CVODES is, for xgrad's own build and for an installed copy alike.
function(xgrad_optional_target name include_dir)
    add_library(xgrad_${name} INTERFACE)
    add_library(xgrad::${name} ALIAS xgrad_${name})
    target_include_directories(xgrad_${name} SYSTEM INTERFACE ${include_dir})
    target_link_libraries(xgrad_${name} INTERFACE xgrad::xgrad ${ARGN})
endfunction()

find_path(XGRAD_BOOST_INCLUDE_DIR boost/math/special_functions/beta.hpp)
if(XGRAD_BOOST_INCLUDE_DIR AND NOT TARGET xgrad::prob)
    xgrad_optional_target(prob ${XGRAD_BOOST_INCLUDE_DIR})
endif()

find_path(XGRAD_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(XGRAD_PROTOZERO_INCLUDE_DIR AND NOT TARGET xgrad::onnx)
    xgrad_optional_target(onnx ${XGRAD_PROTOZERO_INCLUDE_DIR})
endif()

find_path(XGRAD_SUNDIALS_INCLUDE_DIR cvodes/cvodes.h)
find_library(XGRAD_CVODES_LIBRARY sundials_cvodes)
find_library(XGRAD_SUNDIALS_CORE_LIBRARY sundials_core)  # from version 7 on
if(XGRAD_SUNDIALS_INCLUDE_DIR AND XGRAD_CVODES_LIBRARY AND NOT TARGET xgrad::sundials)
    xgrad_optional_target(sundials ${XGRAD_SUNDIALS_INCLUDE_DIR} ${XGRAD_CVODES_LIBRARY}
                          $<$<BOOL:${XGRAD_SUNDIALS_CORE_LIBRARY}>:${XGRAD_SUNDIALS_CORE_LIBRARY}>)
    target_compile_definitions(xgrad_sundials INTERFACE XGRAD_HAS_SUNDIALS)
endif()

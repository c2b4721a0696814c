xgrad_program(curve_fit curve_fit.cpp)

find_package(ZLIB)
if(ZLIB_FOUND)
    xgrad_program(fashion_mnist fashion_mnist/main.cpp)
    target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)
else()
    message(STATUS "Skipping the fashion_mnist example: it needs zlib (zlib1g-dev)")
endif()

cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

find_package(xgrad REQUIRED)
add_executable(host ../../../examples/curve_fit.cpp)
target_link_libraries(host PRIVATE xgrad::xgrad)

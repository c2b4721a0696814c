# The manual's programs as they were released at 1102e42. They must never be changed: their suffix
# keeps the formatters away.
foreach(page readme files fitting own-ops sequences tutorial)
    configure_file(${page}.cpp.txt ${page}.cpp COPYONLY)
    xgrad_program(released_${page} ${CMAKE_CURRENT_BINARY_DIR}/${page}.cpp)
    target_compile_options(released_${page} PRIVATE -O0)
    add_test(NAME "released: the program of ${page} runs" COMMAND released_${page})
endforeach()

xgrad_program(released_saved saved.cpp)
target_compile_options(released_saved PRIVATE -O0)
add_test(NAME "released: its files open" COMMAND released_saved ${CMAKE_CURRENT_SOURCE_DIR}/saved)

# The manual's programs as they were released at 1102e42. They must never be changed: their suffix
# keeps the formatters away. While a page's program is still the same, its own test serves for both.
foreach(page README docs/files docs/fitting docs/own-ops docs/sequences docs/tutorial)
    get_filename_component(name ${page} NAME)
    string(TOLOWER ${name} name)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    execute_process(COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/${page}.md -DOUTPUT=${source}.now
                            -P ${PROJECT_SOURCE_DIR}/tests/project/extract_code.cmake
                    COMMAND_ERROR_IS_FATAL ANY)
    configure_file(${name}.cpp.txt ${source} COPYONLY)
    file(READ ${source} released)
    file(READ ${source}.now now)
    if(NOT released STREQUAL now)
        list(APPEND changed ${source})
        add_test(NAME "released: the program of ${page}.md runs" COMMAND released_pages ${name})
    endif()
endforeach()
merged_program(released_pages ${changed})

xgrad_program(released_saved saved.cpp)
xgrad_share_headers(released_saved -O0)
add_test(NAME "released: its files open" COMMAND released_saved ${CMAKE_CURRENT_SOURCE_DIR}/saved)

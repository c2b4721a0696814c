# Writes the PROGRAMS to OUTPUT as one, which runs the one that its argument names. Each would
# otherwise pay for the headers. Their includes come first, and the rest of each in a namespace.
cmake_minimum_required(VERSION 3.22)
set(includes "#include <string_view>\n")
set(bodies "")
set(calls "")
foreach(program ${PROGRAMS})
    get_filename_component(name ${program} NAME_WE)
    string(MAKE_C_IDENTIFIER ${name} space)
    file(READ ${program} text)
    string(REGEX MATCHALL "#include [^\n]*\n" own "${text}")
    string(APPEND includes ${own})
    string(REGEX REPLACE "#include [^\n]*\n" "" text "${text}")
    string(REPLACE "int main()" "void run()" text "${text}")
    string(APPEND bodies "namespace ${space} {\n${text}}\n")
    string(APPEND calls "name == \"${name}\" ? (${space}::run(), 0) : ")
endforeach()
file(WRITE ${OUTPUT} "${includes}${bodies}"
     "int main(int, char** argv) {\nconst std::string_view name = argv[1];\nreturn ${calls}2;\n}\n")

# khub_embed(TARGET SYMBOL FILE...) compiles files into a target. It defines
#
#     std::span<const khub::EmbeddedFile> khub::SYMBOL();
#
# which the user declares. Each file is named by its path from the current source folder.

if(CMAKE_SCRIPT_MODE_FILE)
    set(text "#include <span>\n\n#include \"base/text.hpp\"\n\nnamespace khub {\n")
    string(APPEND text "std::span<const EmbeddedFile> ${SYMBOL}() {\n")
    string(APPEND text "    static constexpr EmbeddedFile files[] = {\n")
    foreach(path IN LISTS FILES)
        file(RELATIVE_PATH name "${BASE}" "${path}")
        file(SIZE "${path}" size)
        file(READ "${path}" bytes HEX)
        string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
        string(APPEND text "        {\"${name}\", {\"${bytes}\", ${size}}},\n")
    endforeach()
    string(APPEND text "    };\n    return files;\n}\n}\n")
    file(WRITE "${OUTPUT}" "${text}")
    return()
endif()

function(khub_embed target symbol)
    set(files "")
    foreach(path IN LISTS ARGN)
        cmake_path(ABSOLUTE_PATH path NORMALIZE)
        list(APPEND files "${path}")
    endforeach()
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp")
    add_custom_command(
        OUTPUT "${output}"
        COMMAND "${CMAKE_COMMAND}" "-DSYMBOL=${symbol}" "-DFILES=${files}" "-DOUTPUT=${output}"
                "-DBASE=${CMAKE_CURRENT_SOURCE_DIR}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
        DEPENDS ${files} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
        COMMENT "Embedding ${symbol}"
        VERBATIM)
    target_sources(${target} PRIVATE "${output}")
    set_source_files_properties("${output}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

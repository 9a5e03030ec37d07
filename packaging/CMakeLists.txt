# What `cmake --install` lays out, and what the packages add to it. See docs/installing.md.
#
# Folders are fixed, not GNUInstallDirs': khub finds `lib/khub` relative to its executable.

# The build tree needs the Python files too, for `khub run`.
file(GLOB_RECURSE module_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/python"
     "python/khub/*.py" "python/khub/py.typed")
set(python_copies "")
foreach(file IN LISTS module_files ITEMS run/sitecustomize.py)
    string(REGEX REPLACE "^run/" "" place "${file}")
    set(source "${CMAKE_CURRENT_SOURCE_DIR}/python/${file}")
    add_custom_command(OUTPUT "${KHUB_PLUGIN_DIR}/python/${place}"
                       COMMAND "${CMAKE_COMMAND}" -E copy "${source}"
                               "${KHUB_PLUGIN_DIR}/python/${place}"
                       DEPENDS "${source}" COMMENT "Copying ${place}" VERBATIM)
    list(APPEND python_copies "${KHUB_PLUGIN_DIR}/python/${place}")

    cmake_path(GET place PARENT_PATH folder)
    install(FILES "${source}" DESTINATION "lib/khub/python/${folder}")
    if(file IN_LIST module_files)
        install(FILES "${source}" DESTINATION "lib/python3/dist-packages/${folder}"
                COMPONENT debian EXCLUDE_FROM_ALL)
    endif()
endforeach()
add_custom_target(khub_python_files DEPENDS ${python_copies})
add_dependencies(khub khub_python_files)

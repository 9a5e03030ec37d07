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

add_subdirectory(manual)

# Installs every program and plugin that is defined in or below a folder.
function(khub_install_folder folder destination)
    get_property(members DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(member IN LISTS members)
        get_target_property(type ${member} TYPE)
        if(type MATCHES "EXECUTABLE|MODULE_LIBRARY")
            install(TARGETS ${member} DESTINATION ${destination})
        endif()
    endforeach()
    get_property(children DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    foreach(child IN LISTS children)
        khub_install_folder("${child}" ${destination})
    endforeach()
endfunction()

install(TARGETS khub DESTINATION bin)
if(TARGET khub-registry)
    install(TARGETS khub-registry DESTINATION bin)
    install(FILES systemd/khub-registry.service DESTINATION lib/systemd/system
            COMPONENT debian EXCLUDE_FROM_ALL)
    install(FILES systemd/khub-registry.conf DESTINATION lib/sysusers.d
            COMPONENT debian EXCLUDE_FROM_ALL)
endif()
khub_install_folder("${PROJECT_SOURCE_DIR}/plugins" lib/khub)
include(development/install.cmake)
install(FILES ../LICENSE ../README.md DESTINATION share/doc/khub)
install(DIRECTORY ../docs DESTINATION share/doc/khub)

include(debian/cpack.cmake)

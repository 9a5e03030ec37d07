# The layers of core/, lowest first. Each may use only those before it.
set(KHUB_LAYERS base format binary target catalog backend environment trust store http hub
                settings check select source runtime install project scan wheel author)

# Defines the static library khub_NAME from the current folder.
#
# Its include folder holds a link to that layer alone, and is passed on only to later layers, so
# an include against the order does not compile.
function(khub_layer name)
    add_library(khub_${name} STATIC)
    khub_add_sources(khub_${name})

    set(include_dir "${PROJECT_BINARY_DIR}/include/${name}")
    file(MAKE_DIRECTORY "${include_dir}")
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${include_dir}/${name}" SYMBOLIC)
    target_include_directories(khub_${name} PUBLIC "${include_dir}")

    list(FIND KHUB_LAYERS ${name} index)
    if(index GREATER 0)
        math(EXPR index "${index} - 1")
        list(GET KHUB_LAYERS ${index} previous)
        target_link_libraries(khub_${name} PUBLIC khub_${previous})
    endif()
endfunction()

# Makes a target depend on every program and plugin that is defined in or below a folder.
function(khub_depend_on_folder target folder)
    get_property(members DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(member IN LISTS members)
        get_target_property(type ${member} TYPE)
        if(type MATCHES "EXECUTABLE|MODULE_LIBRARY|SHARED_LIBRARY")
            add_dependencies(${target} ${member})
        endif()
    endforeach()
    get_property(children DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    foreach(child IN LISTS children)
        khub_depend_on_folder(${target} "${child}")
    endforeach()
endfunction()

# What the plugins in this tree share. `entry.cpp` is an object, since nothing refers to it.
file(GLOB sdk_sources CONFIGURE_DEPENDS "sdk/*.cpp")
list(FILTER sdk_sources EXCLUDE REGEX "/entry\\.cpp$")
add_library(khub_plugin_sdk STATIC ${sdk_sources})
target_include_directories(khub_plugin_sdk PUBLIC . sdk/include)
target_link_libraries(khub_plugin_sdk PUBLIC khub_binary)
khub_use_precompiled_header(khub_plugin_sdk)

add_library(khub_plugin_entry OBJECT sdk/entry.cpp)
target_link_libraries(khub_plugin_entry PUBLIC khub_plugin_sdk)
khub_use_precompiled_header(khub_plugin_entry)

add_executable(khub-probe runner/main.cpp)
target_include_directories(khub-probe PRIVATE sdk/include)
target_link_libraries(khub-probe PRIVATE ${CMAKE_DL_LIBS})
khub_carry_runtime(khub-probe)
set_target_properties(khub-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${KHUB_PLUGIN_DIR}")

add_custom_target(plugins DEPENDS khub-probe)

# khub_plugin(NAME LIBRARY...) defines khub-backend-NAME from the folder NAME.
function(khub_plugin name)
    set(target khub-backend-${name})
    file(GLOB sources CONFIGURE_DEPENDS "${name}/*.cpp")
    add_library(${target} MODULE ${sources})
    target_link_libraries(${target} PRIVATE khub_plugin_entry ${ARGN})
    khub_use_precompiled_header(${target})
    khub_carry_runtime(${target})
    set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX ".so"
                          LIBRARY_OUTPUT_DIRECTORY "${KHUB_PLUGIN_DIR}")
    if(NOT APPLE)
        set(exports "${CMAKE_CURRENT_SOURCE_DIR}/sdk/exports.map")
        target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,defs")
        set_target_properties(${target} PROPERTIES LINK_DEPENDS "${exports}")
    endif()
    add_dependencies(${target} khub-probe)
    add_dependencies(plugins ${target})
endfunction()

find_package(ZLIB REQUIRED)
pkg_check_modules(KHUB_LZ4 REQUIRED IMPORTED_TARGET liblz4)

khub_plugin(cpu)
khub_plugin(cuda PkgConfig::KHUB_LZ4 PkgConfig::KHUB_ZSTD)
khub_plugin(metal)
khub_plugin(neuron)
khub_plugin(rocm PkgConfig::KHUB_ZSTD ZLIB::ZLIB)
khub_plugin(xpu)

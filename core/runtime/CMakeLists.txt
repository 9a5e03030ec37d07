khub_layer(runtime)
target_include_directories(khub_runtime PUBLIC include)

# The soname changes only if the C ABI breaks; additions raise the second number.
add_library(libkhub SHARED "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(libkhub PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,khub_runtime>")
set_target_properties(libkhub PROPERTIES OUTPUT_NAME khub EXPORT_NAME khub VERSION 1.0.0 SOVERSION 1)
target_include_directories(libkhub INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:include>")
if(NOT APPLE)
    set(exports "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
    # Results and threads' last errors may outlive a `dlclose`.
    target_link_options(libkhub PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,defs"
                        "LINKER:-z,nodelete")
    set_target_properties(libkhub PROPERTIES LINK_DEPENDS "${exports}")
endif()
add_dependencies(programs libkhub)

# `khub_call` inlines everything in its translation unit, so a larger unit compiles slowly.
set_source_files_properties(api/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# What others build against: libkhub, its headers and the plugins', for CMake and pkg-config.

include(CMakePackageConfigHelpers)

add_library(khub_plugin_header INTERFACE)
target_include_directories(khub_plugin_header INTERFACE "$<INSTALL_INTERFACE:include>")
set_target_properties(khub_plugin_header PROPERTIES EXPORT_NAME plugin)

install(TARGETS libkhub khub_plugin_header EXPORT khub LIBRARY DESTINATION lib)
install(DIRECTORY ../core/runtime/include/ ../plugins/sdk/include/ DESTINATION include)

install(EXPORT khub NAMESPACE khub:: FILE khubConfig.cmake DESTINATION lib/cmake/khub)
write_basic_package_version_file(khubConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/khubConfigVersion.cmake" DESTINATION lib/cmake/khub)

foreach(file khub.pc khub-plugin.pc)
    configure_file(development/${file}.in ${file} @ONLY)
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${file}" DESTINATION lib/pkgconfig)
endforeach()

find_package(nlohmann_json 3.11 REQUIRED)
# Compiled in from its headers: one library less to load at every start.
find_path(KHUB_TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

khub_layer(base)
target_include_directories(khub_base SYSTEM PRIVATE "${KHUB_TOMLPLUSPLUS_INCLUDE_DIR}")
# The trust layer links OpenSSL, so that a plugin, which hashes nothing, does not load it.
target_include_directories(khub_base SYSTEM PRIVATE "${OPENSSL_INCLUDE_DIR}")
target_link_libraries(khub_base
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES
    COMPILE_DEFINITIONS KHUB_VERSION="${PROJECT_VERSION}")

find_package(nlohmann_json 3.11 REQUIRED)
# toml++ is compiled in from its headers, so there is one library less to load at every start.
find_path(KHUB_TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

khub_layer(base)
target_include_directories(khub_base SYSTEM PRIVATE "${KHUB_TOMLPLUSPLUS_INCLUDE_DIR}")
# Only the trust layer depends on the OpenSSL library, so that plugins, which hash nothing, do not
# load it. This layer needs only the headers.
target_include_directories(khub_base SYSTEM PRIVATE "${OPENSSL_INCLUDE_DIR}")
target_link_libraries(khub_base
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES
    COMPILE_DEFINITIONS KHUB_VERSION="${PROJECT_VERSION}")

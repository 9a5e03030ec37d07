find_package(CLI11 REQUIRED)
pkg_check_modules(REGISTRY_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd libpq sqlite3)
find_library(KHUB_MD4C md4c REQUIRED)

# All but main.cpp, so that tests and fuzzers can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.cpp")
list(REMOVE_ITEM sources "${CMAKE_CURRENT_SOURCE_DIR}/main.cpp")
add_library(khub_registry STATIC ${sources})
khub_use_precompiled_header(khub_registry)
target_include_directories(khub_registry PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(khub_registry PUBLIC khub_select
                      PRIVATE OpenSSL::Crypto PkgConfig::REGISTRY_LIBRARIES "${KHUB_MD4C}")

file(GLOB templates CONFIGURE_DEPENDS "pages/templates/*")
khub_embed(khub_registry registry_templates ${templates})

# Its command line is read and explained by the same code as khub's.
add_executable(khub-registry main.cpp ../app/arguments.cpp ../app/command.cpp
               ../app/layout.cpp)
target_include_directories(khub-registry PRIVATE ../app)
khub_use_precompiled_header(khub-registry)
khub_compile_quickly(khub-registry)
target_link_libraries(khub-registry PRIVATE khub_registry CLI11::CLI11)

# The pages judge builds with the client's plugins.
khub_depend_on_folder(khub-registry "${PROJECT_SOURCE_DIR}/plugins")

find_package(CLI11 2.1 REQUIRED)

add_executable(khub)
khub_add_sources(khub)
khub_compile_quickly(khub)
# The program that writes the manual takes all objects but this one.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
khub_carry_runtime(khub)
target_link_libraries(khub PRIVATE khub_author CLI11::CLI11)
target_include_directories(khub PRIVATE .)

# Every file in commands/ defines one command; this lists them for command_tree().
file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
set(declarations "")
set(calls "")
foreach(command IN LISTS commands)
    cmake_path(GET command STEM name)
    string(APPEND declarations "void define_${name}(Command& root);\n")
    string(APPEND calls "    define_${name}(root);\n")
endforeach()
file(CONFIGURE OUTPUT define_commands.cpp CONTENT [=[
namespace khub {
struct Command;
@declarations@
void define_commands([[maybe_unused]] Command& root) {
@calls@}
}
]=] @ONLY)
target_sources(khub PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/define_commands.cpp")

# Puts a finished installation into the wheel, so that it has the very files of the tarball and
# nothing is compiled twice. `pip install` of the source builds the top CMakeLists.txt instead.
cmake_minimum_required(VERSION 3.25)
project(khub_wheel LANGUAGES NONE)

install(DIRECTORY "${KHUB_INSTALLATION}/" DESTINATION . USE_SOURCE_PERMISSIONS)

# Compiles for old systems with what `prepare` left in KHUB_PORTABLE_TOOLS, and sees no library of
# this machine. KHUB_PORTABLE_MACHINE is x86_64 or aarch64.

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES KHUB_PORTABLE_TOOLS KHUB_PORTABLE_MACHINE)
set(khub_tools "${KHUB_PORTABLE_TOOLS}/${KHUB_PORTABLE_MACHINE}")
set(khub_triple "${KHUB_PORTABLE_MACHINE}-conda-linux-gnu")
set(khub_sysroot "${khub_tools}/compilers/${khub_triple}/sysroot")

if(NOT KHUB_PORTABLE_MACHINE STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_SYSTEM_PROCESSOR "${KHUB_PORTABLE_MACHINE}")
    set(CMAKE_CROSSCOMPILING_EMULATOR "qemu-${KHUB_PORTABLE_MACHINE}-static" -L "${khub_sysroot}")
endif()
set(CMAKE_C_COMPILER "${khub_tools}/compilers/bin/${khub_triple}-gcc")
set(CMAKE_CXX_COMPILER "${khub_tools}/compilers/bin/${khub_triple}-g++")

set(CMAKE_FIND_ROOT_PATH "${khub_tools}/libraries" "${KHUB_PORTABLE_TOOLS}/headers"
                         "${khub_sysroot}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} "${khub_tools}/libraries/lib/pkgconfig")
set(PKG_CONFIG_ARGN --static)
set(PKG_CONFIG_USE_CMAKE_PREFIX_PATH OFF)
set(OPENSSL_USE_STATIC_LIBS ON)
set(CMAKE_PREFIX_PATH /)

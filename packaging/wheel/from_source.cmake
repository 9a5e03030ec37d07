# Included after `project()` when pip builds khub from its source, where no `./dev` has prepared the
# machine. See pyproject.toml.

# CMake would stop at the first library that it lacks, and at some only when compiling.
set(missing "")
foreach(need IN ITEMS
        archive.h=libarchive-dev
        CLI/CLI.hpp=libcli11-dev
        curl/curl.h=libcurl4-openssl-dev
        fmt/format.h=libfmt-dev
        kainjow/mustache.hpp=libkainjow-mustache-dev
        lz4.h=liblz4-dev
        md4c.h=libmd4c-dev
        microhttpd.h=libmicrohttpd-dev
        libpq-fe.h=libpq-dev
        sqlite3.h=libsqlite3-dev
        openssl/evp.h=libssl-dev
        toml++/toml.h=libtomlplusplus-dev
        zstd.h=libzstd-dev
        nlohmann/json.hpp=nlohmann-json3-dev
        zlib.h=zlib1g-dev)
    string(REPLACE "=" ";" need "${need}")
    list(POP_FRONT need header package)
    unset(folder)
    find_path(folder "${header}" PATH_SUFFIXES postgresql NO_CACHE)
    if(NOT folder)
        list(APPEND missing "${package}")
    endif()
endforeach()
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
    list(APPEND missing pkg-config)
endif()
if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Building khub needs libraries that this machine lacks. On Debian, run:\n"
                        "  sudo apt install ${missing}\n"
                        "Or install a wheel, which needs none of them; see docs/installing.md.")
endif()

# pip builds in a new folder each time, so paths must not count. `dev` has the same settings.
find_program(KHUB_CCACHE ccache)
if(KHUB_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER
        "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
        CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros "${KHUB_CCACHE}")
endif()

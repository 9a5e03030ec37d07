# shellcheck shell=bash disable=SC2034
# The versions of all that goes into the portable packages. Nothing else names one.

# Compilers from conda-forge. Their C library is the oldest that the packages run on.
gcc_version=14.3
glibc_version=2.28

# Libraries from conda-forge of which only the headers are used.
header_libraries=(cli11=2.3.2 fmt=9.1.0 nlohmann_json=3.11.3 tomlplusplus=3.3.0)
test_header_libraries=(dlpack=0.8 doctest=2.4.11)

# Libraries that are compiled from Debian's source packages, each after those that it needs. A pin
# names the makers' release. Debian's security fixes to that release are always taken, since
# Debian stops serving a revision when it has a newer one.
debian_release=trixie
source_libraries=(
    zlib=1.3.dfsg+really1.3.1
    libzstd=1.5.7
    lz4=1.10.0
    openssl=3.5
    nghttp2=1.64.0
    curl=8.14.1
    libarchive=3.7.4
    libmicrohttpd=1.0.1
    sqlite3=3.46.1
    postgresql-17=17
    md4c=0.5.2
    libkainjow-mustache=4.1
    rapidcheck=0~1048
)

# What `./dev` takes from conda-forge, beside the above compiler and headers, on an old system.
old_system_build_tools=(ccache cmake=3.31 mold ninja pkg-config python=3.12)
old_system_libraries=(
    libarchive=3 libcurl=8 libmicrohttpd=1.0.1 libpq libsqlite=3 lz4-c openssl=3 rapidcheck
    zlib zstd
)
old_system_test_tools=(clang=19 clang-tools=19 curl git lld=19 llvm-tools=19 make strace zstd)

# shellcheck shell=bash disable=SC2034
# The versions of all that goes into the portable packages, and of the tools of
# `khub build --release`. Nothing else names one.

# Compilers from conda-forge. Their C library is the oldest that the packages run on.
gcc_version=14.3
glibc_version=2.28

# What `khub build --release` uses beside those. After a change here or above,
# scripts/pin_toolchains.py writes their hashes into the catalog's preset `toolchains`.
release_torch=(2.13.0 2.14.1 2.15.0 2.16.0)
release_older_torch=(2.12.1)
release_tvm_ffi=0.1.9
release_python=3.12
# The libstdc++ of manylinux_2_28.
release_libstdcxx=8.5
# Each toolkit, and the newest major version of GCC that it takes.
release_cuda=(12.6=13 13.0=15 13.2=15)
release_older_gcc=(x86_64=13.4)
# NVIDIA's wheels with the static runtime for aarch64, which tvm-ffi kernels carry.
release_cuda_runtime=(13.0.96 13.2.86)
# kernel-builder's choices: from PyPI where it has that very release, else by its tag's commit.
release_cutlass=(
    2.10.0=fc9ebc645b63f3a6bc80aaefde5c063fb72110d6
    3.5.1=pypi
    3.6.0=pypi
    3.8.0=pypi
    3.9.2=ad7b2f5e84fcfa124cb02b91d5bd26d238c0459e
    4.0.0=b995f933179c22d3fe0d871c3a53d11e4681950f
    4.4.2=da5e086dab31d63815acafdac9a9c5893b1c69e2
    4.5.2=db1c288993354c88e551c40c19a8fb93a774a241
)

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

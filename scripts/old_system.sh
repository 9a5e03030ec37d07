# shellcheck shell=bash disable=SC2034,SC2154
# What `./dev` takes from conda-forge where the system's own compiler and libraries are too old.

# shellcheck source=packaging/portable/pins.sh
source "$root/packaging/portable/pins.sh"
# shellcheck source=scripts/conda.sh
source "$root/scripts/conda.sh"

# Debian 12 and Ubuntu 23.04 came with glibc 2.36, and have all that khub needs.
system_is_recent() {
    local glibc
    glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || return 0
    if command -v dpkg-query >/dev/null; then
        dpkg --compare-versions "${glibc#glibc }" ge 2.36
    else
        ! command -v micromamba >/dev/null
    fi
}

# Makes one of the system's headers or libraries, and no other, visible to conda-forge's compiler.
borrow() {
    local package=$1 file=$2 place=$3
    if [[ ! -e $file ]]; then
        say "conda-forge has no $package, so install this system's: ${file##*/} is missing"
        return 1
    fi
    ln -sfn "$file" "$place/"
}

conda_build_tools() {
    local folder=$KHUB_DEV_CACHE/build-tools machine compilers library
    machine=$(uname -m)
    mapfile -t compilers < <(conda_compiler_packages "$machine")
    # The system's compiler is for kernels, as it is for khub's users.
    need_packages ca-certificates g++ libkainjow-mustache-dev libmd4c-dev
    conda_environment "$folder" "${compilers[@]}" "${header_libraries[@]}" \
        "${test_header_libraries[@]}" "${old_system_libraries[@]}" "${old_system_build_tools[@]}"
    borrow Mustache /usr/include/kainjow "$folder/include"
    borrow md4c /usr/include/md4c.h "$folder/include"
    for library in libmd4c.so libmd4c.so.0; do
        borrow md4c "$(cc "-print-file-name=$library")" "$folder/lib"
    done

    [[ $PATH == *"$folder/bin"* ]] || export PATH=$folder/bin:$PATH
    cmake_options=(
        "-DCMAKE_C_COMPILER=$folder/bin/$machine-conda-linux-gnu-gcc"
        "-DCMAKE_CXX_COMPILER=$folder/bin/$machine-conda-linux-gnu-g++"
        "-DCMAKE_PREFIX_PATH=$folder"
        "-DCMAKE_CXX_FLAGS=-isystem $folder/include -L$folder/lib -Wl,--enable-new-dtags"
        # Programs that the system's compiler makes could not link to libkhub otherwise.
        -DCMAKE_SHARED_LINKER_FLAGS=-static-libstdc++
    )
}

conda_test_tools() {
    local folder=$KHUB_DEV_CACHE/test-tools
    # Some tests are about a system's own Python, however old.
    need_packages libcjson-dev "${python_packages[@]}"
    conda_environment "$folder" "${old_system_test_tools[@]}"
    export KHUB_TEST_PYTHON=$KHUB_DEV_CACHE/build-tools/bin/python3
    ln -sf lld "$folder/bin/ld64.lld-19"
    [[ $PATH == *"$folder/bin"* ]] || export PATH=$PATH:$folder/bin
}

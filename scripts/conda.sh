# shellcheck shell=bash disable=SC2154
# Programs and libraries from conda-forge. Read packaging/portable/pins.sh before this file.

# conda_environment FOLDER PACKAGE... makes the folder hold these packages, unless it does already.
conda_environment() {
    local folder=$1
    shift
    [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "micromamba must be on PATH, to install from conda-forge: $*" >&2
        return 1
    fi
    echo "installing in $folder: $*" >&2
    rm -rf "$folder"
    micromamba create -y -q -p "$folder" --override-channels -c conda-forge "$@" >&2
    echo "$*" >"$folder/.packages"
}

# Prints the packages of the pinned compiler for x86_64 or aarch64, one on each line.
conda_compiler_packages() {
    local platform=linux-${1/x86_64/64}
    printf '%s\n' "gxx_impl_$platform=$gcc_version" "sysroot_$platform=$glibc_version"
}

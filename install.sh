#!/bin/sh
# Installs khub's tarball for this user, without root. It needs tar, gzip and sha256sum, and for a
# URL curl or wget.
set -eu

usage() {
    cat <<'TEXT'
usage: install.sh SOURCE [--prefix FOLDER] [--sha256 HEX]

  SOURCE            a URL or a folder that has the tarballs and SHA256SUMS, or one of the tarballs
  --prefix FOLDER   where bin/khub goes (default: ~/.local)
  --sha256 HEX      the tarball's checksum, in place of the one in SHA256SUMS
TEXT
}

fail() {
    printf 'error: %s\n' "$1" >&2
    [ $# -lt 2 ] || printf 'hint: %s\n' "$2" >&2
    exit 1
}

read_arguments() {
    source='' prefix='' expected=''
    while [ $# -gt 0 ]; do
        case $1 in
        --prefix | --sha256)
            [ -n "${2:-}" ] || fail "$1 needs a value"
            if [ "$1" = --prefix ]; then prefix=$2; else expected=$2; fi
            shift
            ;;
        --prefix=?*) prefix=${1#*=} ;;
        --sha256=?*) expected=${1#*=} ;;
        -h | --help) usage && exit ;;
        -*) fail "there is no option $1" "see install.sh --help" ;;
        *)
            [ -z "$source" ] || fail "give one source, not $source and $1"
            source=$1
            ;;
        esac
        shift
    done
    [ -n "$source" ] || { usage >&2 && exit 2; }
    [ -n "$prefix" ] || prefix=${HOME:?set HOME, or pass --prefix}/.local
    case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
}

# fetch NAME DESTINATION copies one file from $place.
fetch() {
    case $place in
    *://*)
        if command -v curl >/dev/null; then
            curl --fail --silent --show-error --location --globoff --output "$2" -- "$place/$1"
        elif command -v wget >/dev/null; then
            wget --quiet --output-document "$2" -- "$place/$1"
        else
            fail "a URL needs curl or wget" "download the files, and give their folder"
        fi
        ;;
    *) cp -- "$place/$1" "$2" ;;
    esac
}

# Sets `place`, the tarball's `name` there, and the `expected` checksum.
choose_tarball() {
    case $source in
    */*.tar.gz) place=${source%/*} name=${source##*/} ;;
    *.tar.gz) place=. name=$source ;;
    *) place=${source%/} name='' ;;
    esac
    if [ -z "$name" ] || [ -z "$expected" ]; then
        fetch SHA256SUMS "$work/sums" ||
            fail "cannot read $place/SHA256SUMS" "name the tarball itself, and pass --sha256"
        # sha256sum marks a file that it read as binary with a star.
        tr -d '\r*' <"$work/sums" >"$work/listed"
    fi
    if [ -z "$name" ]; then
        name=$(grep -o "khub-[0-9][0-9.]*-$(uname -m)-linux\.tar\.gz" "$work/listed" | sort -V |
            tail -n 1)
        [ -n "$name" ] || fail "$place/SHA256SUMS lists no tarball for $(uname -m)"
    fi
    if [ -z "$expected" ]; then
        while read -r sum file || [ -n "$sum" ]; do
            [ "${file#./}" != "$name" ] || expected=$sum
        done <"$work/listed"
        [ -n "$expected" ] || fail "$place/SHA256SUMS does not list $name"
    fi
    expected=$(printf '%s' "$expected" | tr A-F a-f)
}

unpack() {
    fetch "$name" "$work/tarball" || fail "cannot read $place/$name"
    actual=$(sha256sum <"$work/tarball" | cut -d ' ' -f 1)
    [ "$actual" = "$expected" ] ||
        fail "the SHA-256 of $name is $actual, not $expected; nothing was installed" \
            "download it again"
    mkdir "$work/khub"
    tar -xzf "$work/tarball" -C "$work/khub" --strip-components 1 --no-same-owner ||
        fail "$name is not a tarball of khub"
    version=$("$work/khub/bin/khub" --version) ||
        fail "the khub in $name does not start here; nothing was installed" \
            "it needs Linux with glibc 2.28 or newer, and this machine is $(uname -m)"
}

# The files that shells and `man` look for below a prefix.
linked="bin/khub bin/khub-registry share/man/man1/khub.1 share/bash-completion/completions/khub
share/zsh/site-functions/_khub share/fish/vendor_completions.d/khub.fish"

refuse_to_replace_others() {
    for path in $linked; do
        case $(readlink "$prefix/$path" || true) in */opt/khub/*) continue ;; esac
        [ ! -e "$prefix/$path" ] ||
            fail "$prefix/$path is from another installation; nothing was installed" \
                "remove that khub, or choose another --prefix"
    done
}

# A running khub goes on reading its own files, so the one that is replaced stays until next time.
switch_over() {
    new=$(printf '%.16s' "$actual")
    old=$(readlink "$home/current" || true)
    if [ -e "$home/$new" ]; then
        # The same tarball again mends a damaged installation.
        mv "$home/$new" "$work/replaced"
    fi
    mv "$work/khub" "$home/$new"
    ln -s "$new" "$work/current"
    mv -T "$work/current" "$home/current"
    for path in $linked; do
        mkdir -p "$prefix/${path%/*}"
        ln -sf "$home/current/$path" "$prefix/$path"
    done
    [ "$old" != "$new" ] || return 0
    for folder in "$home"/????????????????; do
        case ${folder##*/} in "$new" | "$old") ;; *) rm -rf "$folder" ;; esac
    done
}

# All is in functions, so that a download of this script that was cut short does nothing.
main() {
    read_arguments "$@"
    refuse_to_replace_others
    home=$prefix/opt/khub
    mkdir -p "$home" || fail "cannot create $home" "choose another --prefix"
    work=$(mktemp -d "$home/.new.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    choose_tarball
    unpack
    switch_over
    printf 'Installed %s as %s\n' "$version" "$prefix/bin/khub"
    case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'Add %s to PATH to run it as khub.\n' "$prefix/bin" ;;
    esac
}

main "$@"

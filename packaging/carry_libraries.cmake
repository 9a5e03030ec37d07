# cmake -DPREFIX=FOLDER -P carry_libraries.cmake
#
# Copies the shared libraries that an installed khub needs into it, so that the folder runs
# wherever there is glibc and libcurl.
#
# The system's libcurl is loaded into the same process, and breaks if it meets an older OpenSSL or
# zlib than its own. Drivers and libstdc++ are in the same position. So those libraries go to
# `fallback`, which is searched after the system's folders, and all others to `libraries`.

cmake_minimum_required(VERSION 3.25)

find_program(patchelf patchelf REQUIRED)
find_program(compiler NAMES "$ENV{CXX}" c++ REQUIRED)

function(find_system_library name result)
    execute_process(COMMAND "${compiler}" "-print-file-name=${name}" OUTPUT_VARIABLE path
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    if(NOT IS_ABSOLUTE "${path}")
        message(FATAL_ERROR "cannot find ${name}")
    endif()
    cmake_path(NORMAL_PATH path)
    set(${result} "${path}" PARENT_SCOPE)
endfunction()

# Sets `result` to the libraries that the files need, at any depth, without glibc's and khub's own.
function(needed_by result)
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${ARGN} RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util|khub)\\.so")
    set(${result} "${needed}" PARENT_SCOPE)
endfunction()

# Sets the search path of `file`; `system` is a list of folders, or empty.
function(search_from file system)
    cmake_path(GET file PARENT_PATH folder)
    file(RELATIVE_PATH own "${folder}" "${PREFIX}/lib/khub/libraries")
    file(RELATIVE_PATH fallback "${folder}" "${PREFIX}/lib/khub/fallback")
    set(folders "$ORIGIN/${own}" ${system} "$ORIGIN/${fallback}")
    list(JOIN folders ":" folders)
    execute_process(COMMAND "${patchelf}" --set-rpath "${folders}" "${file}"
                    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GLOB programs "${PREFIX}/bin/*" "${PREFIX}/lib/khub/khub-probe")
file(GLOB plugins "${PREFIX}/lib/khub/*.so")
file(GLOB public_libraries "${PREFIX}/lib/libkhub.so*")
list(FILTER public_libraries INCLUDE REGEX "\\.so\\.[0-9]+\\.[0-9]+")

# These are opened on first use, so no file lists them.
find_system_library(libarchive.so.13 archive)
find_system_library(libcurl.so.4 curl)

needed_by(carried ${programs} ${plugins} ${public_libraries} "${archive}")
list(APPEND carried "${archive}")
needed_by(shared_with_system "${curl}")
list(TRANSFORM shared_with_system REPLACE ".*/" "")
list(APPEND shared_with_system libcrypto.so.3 libstdc++.so.6 libgcc_s.so.1)

cmake_path(GET curl PARENT_PATH multiarch_folder)
set(system_folders "${multiarch_folder}" /usr/lib64 /usr/lib)

set(copies "")
foreach(library IN LISTS carried)
    cmake_path(GET library FILENAME name)
    set(folder "${PREFIX}/lib/khub/libraries")
    if(name IN_LIST shared_with_system)
        set(folder "${PREFIX}/lib/khub/fallback")
    endif()
    file(MAKE_DIRECTORY "${folder}")
    file(REAL_PATH "${library}" real)
    file(COPY_FILE "${real}" "${folder}/${name}")
    list(APPEND copies "${folder}/${name}")

    # Debian keeps each library's licence with the package that owns it.
    execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    if(NOT EXISTS "/usr/share/doc/${package}/copyright")
        message(FATAL_ERROR "cannot find the licence of ${library}")
    endif()
    file(MAKE_DIRECTORY "${PREFIX}/share/doc/khub/licences")
    file(COPY_FILE "/usr/share/doc/${package}/copyright"
         "${PREFIX}/share/doc/khub/licences/${package}")
endforeach()

# These are compiled in, and their licences ask for a notice too.
foreach(package libcli11-dev libfmt-dev libkainjow-mustache-dev libtomlplusplus-dev
                nlohmann-json3-dev)
    file(COPY_FILE "/usr/share/doc/${package}/copyright"
         "${PREFIX}/share/doc/khub/licences/${package}")
endforeach()

list(REMOVE_DUPLICATES copies)
foreach(file IN LISTS programs public_libraries copies)
    search_from("${file}" "${system_folders}")
endforeach()
# A plugin must find a driver's library as Torch will, so no system folder is moved forward for it.
foreach(file IN LISTS plugins)
    search_from("${file}" "")
endforeach()

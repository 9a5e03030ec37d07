set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME khub)
set(CPACK_PACKAGE_CONTACT "The khub maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "package manager for prebuilt GPU and CPU kernels")
set(CPACK_PACKAGE_DESCRIPTION
    "khub finds the build of a compute kernel that fits this machine, verifies it,
and makes it importable from Python. It also publishes and hosts kernels.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};khub;Unspecified;/"
                                 "${PROJECT_BINARY_DIR};khub;debian;/")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These libraries are opened on first use, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libarchive13, libcurl4, libssl3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-venv")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${CMAKE_CURRENT_LIST_DIR}/prerm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)

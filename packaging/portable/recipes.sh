# shellcheck shell=bash disable=SC2154
# How each library of pins.sh is compiled: static, and with only the parts that khub uses.
#
# `prepare` calls recipe_NAME in a copy of the source, with the compilers in CC and CXX, and with
# `machine`, `prefix`, `with_cmake`, `with_configure` and `licence` defined.

recipe_zlib() {
    ./configure --static --prefix="$prefix"
    make libz.a
    make install
    licence LICENSE
}

recipe_libzstd() {
    # The threads are for compressing large files.
    make -C lib PREFIX="$prefix" ZSTD_LEGACY_SUPPORT=0 ZSTD_LIB_DICTBUILDER=0 libzstd.a-mt
    make -C lib PREFIX="$prefix" MT=1 install-static install-includes install-pc
    licence LICENSE
}

recipe_lz4() {
    # Debian's lz4 uses Debian's xxHash. This one keeps its own.
    patch -R -p1 <debian/patches/use-system-xxhash.patch
    make -C lib PREFIX="$prefix" BUILD_SHARED=no install
    licence lib/LICENSE
}

recipe_openssl() {
    # A system's openssl.cnf is written for the system's OpenSSL, and may stop this one from
    # starting. So this one has a folder of its own, and loads no module from anywhere.
    ./Configure "linux-$machine" --prefix="$prefix" --libdir=lib --openssldir=/etc/khub/ssl \
        enable-ec_nistp_64_gcc_128 no-{shared,module,dso,engine,autoload-config,atexit} \
        no-{apps,docs,tests,legacy,comp,dtls,quic,sctp,srp,srtp,cmp,cms,http,ui-console} \
        no-{argon2,aria,bf,camellia,cast,ec2m,gost,idea,md4,mdc2,ocb,rc2,rc4,rmd160,seed} \
        no-{siphash,siv,slh-dsa,sm2,sm3,sm4,whirlpool}
    make ENGINESDIR=/etc/khub/ssl MODULESDIR=/etc/khub/ssl build_libs
    make install_dev
    licence LICENSE.txt
}

recipe_nghttp2() {
    with_cmake -DENABLE_LIB_ONLY=ON -DBUILD_STATIC_LIBS=ON -DENABLE_DOC=OFF
    licence COPYING
}

recipe_curl() {
    # No certificates are compiled in: core/http looks for the system's.
    CFLAGS+=" -DOPENSSL_NO_FILENAMES"
    with_cmake -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DUSE_NGHTTP2=ON -DCURL_ZLIB=ON -DCURL_ZSTD=ON \
        -DCURL_CA_{BUNDLE,PATH}=none -DCURL_BROTLI=OFF -DUSE_LIBIDN2=OFF \
        -DCURL_USE_{LIBPSL,LIBSSH2}=OFF -DENABLE_CURL_MANUAL=OFF \
        -DBUILD_{CURL_EXE,EXAMPLES,LIBCURL_DOCS,MISC_DOCS}=OFF -DCMAKE_UNITY_BUILD=ON \
        -DCURL_DISABLE_{ALTSVC,COOKIES,DOH,HSTS,NETRC,NTLM,WEBSOCKETS}=ON \
        -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON
    licence COPYING
}

recipe_libarchive() {
    # Without this, its check for zstd fails to link, and it calls the `zstd` program instead.
    CFLAGS+=" -pthread"
    with_cmake -DENABLE_{ZLIB,ZSTD}=ON -DENABLE_{TAR,CPIO,CAT,UNZIP,TEST,WERROR}=OFF \
        -DENABLE_{ACL,XATTR,BZip2,LZ4,LZMA,LZO,LIBB2,OPENSSL,LIBXML2,EXPAT}=OFF \
        -DENABLE_{PCREPOSIX,PCRE2POSIX}=OFF
    licence COPYING
}

recipe_libmicrohttpd() {
    with_configure --disable-{shared,https,curl,doc,examples,tools,bauth,dauth,httpupgrade}
    make install
    licence COPYING
}

recipe_sqlite3() {
    with_configure --disable-{shared,tcl,readline,load-extension}
    # Debian compiles this generator for the target, but it must run here.
    cc -o lemon tool/lemon.c
    cp tool/lempar.c .
    make -o lemon lib_install
    install -D -m 644 sqlite3.h "$prefix/include/sqlite3.h"
    install -D -m 644 sqlite3.pc "$prefix/lib/pkgconfig/sqlite3.pc"
    licence LICENSE.md
}

recipe_postgresql-17() {
    with_configure --with-ssl=openssl --without-{icu,readline,zlib} --sysconfdir=/etc \
        --with-system-tzdata=/usr/share/zoneinfo LIBS="-ldl -pthread"
    make -C src/interfaces/libpq submake-generated-headers
    # The static libpq is written against the forms of these two that its shared library takes.
    for part in port common; do
        make -C "src/$part" "libpg${part}_shlib.a"
        cp "src/$part/libpg${part}_shlib.a" "$prefix/lib/libpg$part.a"
    done
    make -C src/interfaces/libpq -o submake-libpgport install-lib-static install-lib-pc
    cp src/interfaces/libpq/libpq-fe.h src/include/{postgres_ext,pg_config_ext}.h "$prefix/include"
    licence COPYRIGHT
}

recipe_md4c() {
    with_cmake -DBUILD_MD2HTML_EXECUTABLE=OFF
    licence LICENSE.md
}

recipe_libkainjow-mustache() {
    install -D -m 644 mustache.hpp "$prefix/include/kainjow/mustache.hpp"
    licence LICENSE
}

# Only the unit tests link it.
recipe_rapidcheck() {
    CXXFLAGS=-fPIC with_cmake -DCMAKE_UNITY_BUILD=ON
}

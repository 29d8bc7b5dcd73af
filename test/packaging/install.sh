#!/bin/sh
# Installs into a temporary folder, and builds a C and a C++ program against that alone.
. test/packaging/common.sh

prefix=$work/prefix
strict='-Wall -Wextra -Wpedantic -Werror'
export PKG_CONFIG_LIBDIR="$prefix/lib/pkgconfig"
cp -R test/packaging/consumer "$work/source"

staging_stays_under_destdir() {
    make -s install PREFIX="$prefix" DESTDIR="$work/stage"
    [ ! -e "$prefix" ]
    grep -rl "$work/stage" "$work/stage" | none
    mv "$work/stage$prefix" "$prefix"
    find "$work/stage" ! -type d | none
}

the_command_runs() {
    "$prefix/bin/loopcd" info "$model"
}

# with_pkg_config LINK_OPTION QUERY_OPTION
with_pkg_config() {
    for compiler in 'cc -std=c99' 'c++ -std=c++17 -x c++'; do
        $compiler $strict "$work/source/consumer.c" -o "$work/program" $1 \
            $(pkg-config --cflags --libs $2 loopcd)
        agrees "$work/program"
    done
}

pkg_config_links_the_shared_library() {
    with_pkg_config "-Wl,-rpath,$prefix/lib" ''
    readelf -d "$work/program" | grep 'NEEDED.*\[libloopcd\.so\.0\]'
}

pkg_config_links_the_static_library() {
    with_pkg_config -static --static
}

cmake_finds_a_moved_package() {
    cp -RP "$prefix" "$work/moved"
    cmake -S "$work/source" -B "$work/cmake" -DCMAKE_PREFIX_PATH="$work/moved"
    cmake --build "$work/cmake"
    grep -rl "$prefix" "$work/cmake" | none
    for program in c-loopcd c-static c++-loopcd c++-static; do
        agrees "$work/cmake/$program"
    done
}

prefix_may_hold_spaces_and_signs() {
    odd="$work/R&D tools"
    make -s install PREFIX="$odd"
    eval "set -- $(PKG_CONFIG_LIBDIR="$odd/lib/pkgconfig" pkg-config --cflags --libs loopcd)"
    same "$1:$2" "-I$odd/include:-L$odd/lib"
    has "$odd/lib/cmake/loopcd/loopcd-config.cmake" "\"$odd/include\""
}

# The package files would name folders that depend on where a program is built.
relative_prefix_is_refused() {
    if make -s install PREFIX='~/.local' DESTDIR="$work/relative/" 2>"$err"; then return 1; fi
    has "$err" 'absolute path'
    [ ! -e "$work/relative" ]
}

uninstall_leaves_no_file() {
    make -s uninstall PREFIX="$prefix"
    find "$prefix" ! -type d | none
}

check staging_stays_under_destdir
check the_command_runs
check pkg_config_links_the_shared_library
check pkg_config_links_the_static_library
check cmake_finds_a_moved_package
check prefix_may_hold_spaces_and_signs
check relative_prefix_is_refused
check uninstall_leaves_no_file

# Sourced by the packaging checks, which test/run.sh runs from the top of the tree.
set -u
. test/cli/common.sh
model=$PWD/$fixtures/ouro

# none: fails, and shows them, if there are lines on its input.
none() {
    ! grep .
}

# agrees PROGRAM: whether a build of consumer.c picks the kernels, and gets the bits, that one linked
# with the build tree's library does.
agrees() {
    [ -f "$work/expected" ] || {
        cc -Iinclude test/packaging/consumer/consumer.c -L"$BUILD" -lloopcd -o "$work/reference"
        LD_LIBRARY_PATH=$BUILD "$work/reference" "$model" >"$work/expected"
    }
    "$1" "$model" >"$work/found"
    diff "$work/expected" "$work/found"
}

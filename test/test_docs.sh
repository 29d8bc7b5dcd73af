#!/bin/sh
# The manual's examples, on the fixtures. Every block of C is a whole program that takes a model's
# folder, and every line of shell that calls the command or an example succeeds.
# shellcheck disable=SC2086 # RUN, TEST_CC and TEST_LIBS hold several words
. test/cli/common.sh
top=$PWD
built=$(cd "$BUILD" && pwd)

# block PAGE LINE: the block that opens on that line.
block() {
    awk -v first="$2" 'NR > first { if (/^ *```/) exit; print }' "$1"
}

# openings PAGE LANGUAGE: the lines on which its blocks open.
openings() {
    awk -v fence="\`\`\`$2" '{ sub(/\r$/, "") } $1 == fence { print NR }' "$1"
}

program_runs() {
    block "$1" "$2" >"$work/program.c"
    $TEST_CC "$work/program.c" $TEST_LIBS -o "$work/program$EXE"
    $RUN "$work/program$EXE" $fixtures/ouro >"$out"
    [ -s "$out" ]
}

# Gives the reader's folder the models and files that the manual names.
furnish() {
    mkdir -p "$1/.models/ByteDance"
    for name in MODEL ouro Ouro-1.4B .models/ByteDance/Ouro-1.4B; do
        ln -s "$top/$fixtures/ouro" "$1/$name"
    done
    for name in huginn parcae qwen3; do ln -s "$top/$fixtures/$name" "$1/$name"; done
    ln -s "$top/$fixtures/llama" "$1/SmolLM2-135M-Instruct"
    for name in questions.jsonl arc.jsonl; do
        block docs/command.md "$(openings docs/command.md json)" >"$1/$name"
    done
    for name in story.txt book.txt shots.txt wiki.test.raw; do
        echo 'The ferry left at dawn.' >"$1/$name"
    done
}

call_succeeds() {
    eval "set -- $(sed -n "$2p" "$1" | tr -d '\r')"
    program=${1#build/}
    shift
    [ "$program" != loopcd ] || set -- "$@" --max-tokens 8
    cd "$work/reader"
    echo Hi | $RUN "$built/$program$EXE" "$@"
}

furnish "$work/reader"
for page in README.md docs/*.md; do
    for line in $(openings "$page" c); do
        check program_runs "$page" "$line"
    done
    calls=$(awk '/^```/ { shell = /^```sh/ }
        shell && /^((build\/)?loopcd |build\/examples\/)/ { print NR }' "$page")
    for line in $calls; do
        check call_succeeds "$page" "$line"
    done
done

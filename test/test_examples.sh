#!/bin/sh
# The short C examples, and the demo. Most must print what the command prints for the same settings.
# shellcheck disable=SC2086 # RUN, TEST_CC and TEST_LIBS hold several words
. test/cli/common.sh
prompt='The ferry left at dawn, and'

# example NAME ARGUMENT...: runs it, into $work/said and $work/notes.
example() {
    name=$1
    shift
    $RUN "$BUILD/examples/$name$EXE" "$@" >"$work/said" 2>"$work/notes" && return
    cat "$work/notes"
    return 1
}

# Windows ends lines in its own way.
agrees() {
    tr -d '\r' <"$out" >"$work/expected"
    [ "$(wc -c <"$work/expected")" -gt 8 ]
    tr -d '\r' <"$work/said" | cmp - "$work/expected"
}

agrees_with_run() {
    model=$1
    shift
    ends 0 run "$model" "$prompt" --raw --max-tokens 32 "$@"
    agrees
}

step_gives_what_generation_does() {
    example step "$fixtures/$1" "$prompt"
    agrees_with_run "$fixtures/$1" --guidance adaptive --omega 1 --ignore-eos
}

chat_streams_the_reply() {
    example chat "$fixtures/$1" 'Name a river.' max-tokens 40 thinking off
    ends 0 run "$fixtures/$1" 'Name a river.' --max-tokens 40 --thinking off
    agrees
}

chat_sets_the_reasoning_apart() {
    example chat $fixtures/ouro 'Name a river.' max-tokens 8
    same "$(tr -d '\r' <"$work/said")" ''
    [ -s "$work/notes" ]
}

chat_reports_a_failure() {
    if example chat $fixtures/parcae Hi; then return 1; fi
    has "$work/notes" 'no chat format'
}

hook_keeps_to_its_characters() {
    example hook "$fixtures/$1" "$prompt" 0123456789
    tr -d '\r' <"$work/said" | tr '\n' . | grep -Eq '^[0-9]{32,}\.$'
}

game_allocates_nothing_in_its_frames() {
    example game $fixtures/ouro "$prompt"
    agrees_with_run $fixtures/ouro
    has "$work/notes" worst
    has "$work/notes" ', 0 allocations during the frames'
}

packed_runs_from_memory() {
    ends 0 pack "$fixtures/$1" "$work/$1.loopcd"
    example packed "$work/$1.loopcd" "$prompt"
    agrees_with_run "$fixtures/$1"
}

jobs_runs_on_its_own_pool() {
    example jobs $fixtures/huginn "$prompt"
    agrees_with_run $fixtures/huginn
    grep -q 'ran [1-9][0-9]* tasks' "$work/notes"
}

contrastive_follows_the_papers() {
    $TEST_CC test/examples/contrastive_reference.c $TEST_LIBS -o "$work/reference$EXE"
    for form in li obrien; do
        example contrastive $fixtures/ouro $fixtures/llama $form "$prompt"
        $RUN "$work/reference$EXE" $fixtures/ouro $fixtures/llama $form "$prompt" >"$out"
        agrees
        cp "$out" "$work/$form"
    done
    ! cmp -s "$work/li" "$work/obrien"
}

demo_names_a_model_that_is_not_there() {
    if DEMO_REPO=Ouro-1.4B DEMO_MODELS=$work sh examples/demo/demo.sh false 2>"$err"; then
        return 1
    fi
    has "$err" "no folder 'Ouro-1.4B'"
    has "$err" 'expected OWNER/NAME'
}

for family in ouro huginn parcae qwen3 llama; do
    check step_gives_what_generation_does $family
done
check chat_streams_the_reply huginn
check chat_streams_the_reply qwen3
check chat_sets_the_reasoning_apart
check chat_reports_a_failure
check hook_keeps_to_its_characters ouro
check game_allocates_nothing_in_its_frames
check packed_runs_from_memory llama
check jobs_runs_on_its_own_pool
check contrastive_follows_the_papers
check demo_names_a_model_that_is_not_there

#!/bin/sh
# chat, from a pipe and on a terminal.
. test/cli/common.sh
ouro=$fixtures/ouro

tokens_read() {
    sed -n 's/.*; read \([0-9]*\) tokens.*/\1/p' "$err" | sed -n "$1p"
}

chat_reuses_its_cache_until_reset() {
    long='The ferry left at dawn, and nobody on the pier waved. She has 12 apples and gives 5.'
    printf '%s\r\n\nAgain\n/reset\nAgain\n/exit\nUnread\n' "$long" >"$work/turns"
    set -- --max-tokens 4 --thinking off --temperature 0 --end-tokens ignore --system 'Be brief.'
    ends 0 chat $ouro "$@" <"$work/turns"
    same "$(grep -c guidance "$err")" 3
    first=$(tokens_read 1) second=$(tokens_read 2) last=$(tail -n 1 "$out")
    ends 0 run $ouro "$long" "$@"
    same "$first" "$(tokens_read 1)"
    [ "$second" -lt $((first / 2)) ]
    echo Again | ends 0 chat $ouro "$@"
    same "$(tail -n 1 "$out")" "$last"
}

chat_sets_reasoning_apart() {
    echo Hi | ends 0 chat $ouro --max-tokens 6 --temperature 0
    same "$(sed -n 1p "$out")" '[reasoning]'
    has "$out" '[end of reasoning]'
}

chat_outlives_a_message_that_does_not_fit() {
    { tr -d '\n' <$ouro/config.json && printf '\nHi\n'; } >"$work/turns"
    ends 1 chat $ouro --context 100 --max-tokens 2 <"$work/turns"
    has "$err" '/reset starts again'
    has "$err" 'wrote '
}

chat_says_why_it_cannot() {
    refused 1 'no chat format' chat $fixtures/parcae </dev/null
    mkdir "$work/model"
    cp $ouro/config.json $ouro/model.safetensors "$work/model"
    refused 1 'no tokenizer.json' chat "$work/model" </dev/null
    cp $ouro/tokenizer.json "$work/model"
    echo '[INST] {{ messages }} [/INST]' >"$work/model/chat_template.jinja"
    refused 1 chat_template.jinja chat "$work/model" </dev/null
}

# shown TEXT: waits until the terminal shows it.
shown() {
    for _ in $(seq 120); do
        grep -F -q -e "$1" "$err" && return
        sleep 1
    done
    return 1
}

# on_terminal TYPIST ARGUMENT...: chats with what that function prints. The screen goes to $err.
on_terminal() {
    : >"$err"
    { "$@" || true; } |
        script -q -c "${RUN:-} ${BUILD:-build}/loopcd chat $ouro --max-tokens 1" /dev/null >"$err"
}

# paste_file FILE: pastes it, ends its last line if need be, and leaves after the reply.
paste_file() {
    cat "$1"
    shown '> '
    [ -z "$(tail -c 1 "$1")" ] || { sleep 1 && echo; }
    shown '; read '
    echo /exit
}

paste_is_one_message() {
    case $1 in
    whole_lines) printf 'Explain:\n\n#define A \\\n    1\n/reset\nPlease.\n' ;;
    unended_line) printf 'Explain:\nPlease.' ;;
    many_lines) seq -f 'This is line %g.' 400 ;;
    esac >"$work/pasted"
    ends 0 run $ouro "$(cat "$work/pasted")" --max-tokens 1
    whole=$(tokens_read 1)
    on_terminal paste_file "$work/pasted"
    same "$(tokens_read 1,\$)" "$whole"
}

paste_a_long_line() {
    printf '%05000d\n' 0
    shown 'not sent'
    echo /exit
}

line_that_a_terminal_cuts_is_refused() {
    on_terminal paste_a_long_line
    has "$err" 'may cut a line'
    lacks "$err" '; read '
}

check chat_reuses_its_cache_until_reset
check chat_sets_reasoning_apart
check chat_outlives_a_message_that_does_not_fit
check chat_says_why_it_cannot
if [ -z "${EXE:-}" ] && script -q -c true /dev/null </dev/null >/dev/null 2>&1; then
    for paste in whole_lines unended_line many_lines; do check paste_is_one_message $paste; done
    check line_that_a_terminal_cuts_is_refused
else
    echo "skip chat on a terminal: it needs a POSIX build and util-linux's script"
fi

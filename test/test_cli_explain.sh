#!/bin/sh
# explain.
# shellcheck disable=SC2046 # flags_of gives several words
. test/cli/common.sh
ouro=$fixtures/ouro

# probability FAMILY TENSOR POSITION TOKEN
probability() {
    tensor "$1" "$2" f4 $(($3 * vocabulary)) "$vocabulary" |
        awk -v token="$4" '{ sum += exp($1) } NR == token + 1 { own = exp($1) } END { print own / sum }'
}

# The least omega at which any token overtakes the unguided pick.
first_flip() {
    tensor "$1" z_1 f4 $(($2 * vocabulary)) "$vocabulary" >"$work/z_1"
    tensor "$1" z_R f4 $(($2 * vocabulary)) "$vocabulary" | paste "$work/z_1" - | awk -v top="$3" '
        { z[NR - 1] = $2; slope[NR - 1] = $2 - $1 }
        END {
            least = 1e9
            for (v in z) if (slope[v] > slope[top]) {
                omega = (z[top] - z[v]) / (slope[v] - slope[top])
                if (omega < least) least = omega
            }
            print least
        }'
}

numbers_match_the_publishers_logits() {
    ends 0 info "$fixtures/$1" --json $(flags_of "$1")
    vocabulary=$(value vocabulary)
    for position in 7 8 9 10 11 12 13 14 15 16 17 18 19; do
        ends 0 explain "$fixtures/$1" --tokens "$(ids "$1" tokens $((position + 1)))" --json \
            $(flags_of "$1") --guidance fixed --omega 2 --max-tokens 1
        [ -n "$(value flip)" ] && break
    done
    picked=$(value token 1) unguided=$(value token 2) by_loop=$(value by_loop 2)
    same "$picked" "$(value tokens)"
    near "$(value flip)" "$(first_flip "$1" "$position" "$unguided")" 0.002
    near "${by_loop%%,*}" "$(probability "$1" z_1 "$position" "$unguided")" 0.001
    near "$(echo "$by_loop" | cut -d , -f 2)" "$(probability "$1" z_2 "$position" "$unguided")" 0.001
    near "${by_loop##*,}" "$(probability "$1" z_R "$position" "$unguided")" 0.001
    near "$(value by_omega 2 | sed 's/,.*//')" "${by_loop##*,}" 1e-6
    near "$(value by_omega 1 | sed 's/.*,//')" "$(value guided)" 1e-6
}

# Just below the flip, run picks the unguided token, and just above it another.
flip_follows_the_reference_layer() {
    set -- $fixtures/huginn --json --weights exact --temperature 0 --end-tokens ignore \
        --guidance fixed --reference-layer 1 "$@"
    ends 0 explain "$@" Hi --omega 2 --max-tokens 40
    has "$out" 'after layer 1)'
    history=$(value prompt_tokens),$(value tokens)
    length=$(($(value prompt_tokens | tr , '\n' | wc -l) + $(value position 2)))
    history=$(echo "$history" | cut -d , -f "1-$length") flip=$(value flip 2)
    unguided=$(value token 7)
    ends 0 run "$@" --tokens "$history" --max-tokens 1 --omega "$(awk "BEGIN { print $flip - 0.002 }")"
    same "$(value tokens)" "$unguided"
    ends 0 run "$@" --tokens "$history" --max-tokens 1 --omega "$(awk "BEGIN { print $flip + 0.002 }")"
    [ "$(value tokens)" != "$unguided" ]
}

reply_is_that_of_run() {
    set -- $ouro Hi --max-tokens 40 --end-tokens ignore --temperature 1 --json "$@"
    ends 0 run "$@"
    tokens=$(value tokens)
    ends 0 explain "$@"
    same "$(value tokens)" "$tokens"
    value position | grep -q .
}

nothing_changes_at_omega_0() {
    ends 0 explain $ouro Hi --max-tokens 200 --end-tokens ignore --temperature 1 --omega 0
    has "$out" 'changed 0 of 200 tokens'
}

marks_need_no_colour() {
    ends 0 explain $ouro Hi --max-tokens 200 --end-tokens ignore --temperature 3 --omega 2
    has "$out" '|1]]'
    has "$out" 'the choice flips at'
    same "$(tr -d '\n\t -~\200-\377' <"$out")" ''
}

page_keeps_text_as_text() {
    ends 0 explain $ouro '</script><!--<b>' --max-tokens 8 --html "$work/page.html"
    has "$work/page.html" '\u003c/script>\u003c!--\u003cb>'
    same "$(grep -c '</script>' "$work/page.html")" 2
    ends 1 explain $ouro Hi --max-tokens 8 --html "$work/no-such-folder/page.html"
    has "$err" no-such-folder
    has "$out" 'Guidance changed'
    refused 2 "a file's name" explain $ouro Hi --html -
}

check numbers_match_the_publishers_logits ouro
check numbers_match_the_publishers_logits huginn
check numbers_match_the_publishers_logits qwen3
check flip_follows_the_reference_layer --loops 4 --reference 2
check flip_follows_the_reference_layer --loops 1
check reply_is_that_of_run --guidance hidden --omega 2 --reference-layer 1
check reply_is_that_of_run --guidance adaptive --omega 2
check reply_is_that_of_run --guidance hidden --omega 2
check nothing_changes_at_omega_0
check marks_need_no_colour
check page_keeps_text_as_text

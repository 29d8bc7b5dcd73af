#!/bin/sh
# The command line, and run, tokenize, bench, info and pack.
# shellcheck disable=SC2046 # flags_of gives several words
. test/cli/common.sh
ouro=$fixtures/ouro

greedy_matches_the_publisher() {
    for form in 'off 0.5' 'fixed 0.5' 'adaptive 1' 'hidden 0.5'; do
        ends 0 run "$fixtures/$1" --tokens "$(ids "$1" tokens 8)" $(flags_of "$1") --json \
            --guidance "${form% *}" --omega "${form#* }" --temperature 0 --max-tokens 24 --ignore-eos
        same "$(value tokens)" "$(ids "$1" "greedy_${form% *}" 24)"
        same "$(value prompt_tokens)" "$(ids "$1" tokens 8)"
        same "$(value stop)" length
    done
}

prompt_is_a_user_turn_unless_raw() {
    printf '<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n' >"$work/turn"
    printf '<|im_start|>assistant\n' >>"$work/turn"
    ends 0 tokenize $ouro --file "$work/turn" --special
    turn=$(cat "$out")
    ends 0 run $ouro Hi --system 'Be brief.' --thinking off --max-tokens 1 --json
    same "$(value prompt_tokens)" "$turn"
    ends 0 run $ouro --raw --max-tokens 1 --json 'Hello world'
    same "$(value prompt_tokens)" 44,73,243,83,245,302,489
}

raw_text_gets_the_start_token() {
    ends 0 tokenize $fixtures/huginn Hello
    text=$(cat "$out")
    ends 0 run $fixtures/huginn Hello --raw --max-tokens 1 --json
    same "$(value prompt_tokens)" "500,$text"
}

files_are_read_byte_for_byte() {
    printf 'caf\303\251\r\n' >"$work/prompt"
    ends 0 tokenize $ouro --json "$(printf 'caf\303\251\r')"
    typed=$(value tokens)
    ends 0 run $ouro --raw --file - --max-tokens 1 --json <"$work/prompt"
    piped=$(value prompt_tokens)
    ends 0 tokenize $ouro --file "$work/prompt"
    same "$(cat "$out")" "$piped"
    [ "$piped" != "$typed" ]
}

paths_may_be_in_any_script() {
    echo Hi >"$work/вопрос.txt"
    ends 0 pack $ouro "$work/模型"
    ends 0 explain "$work/模型" --file "$work/вопрос.txt" --max-tokens 1 --html "$work/σελίδα.html"
    has "$work/σελίδα.html" '"prompt":"Hi\n"'
}

special_spellings_stay_text() {
    ends 0 tokenize $ouro '<|im_end|>' --special
    same "$(cat "$out")" 2
    ends 0 tokenize $ouro '<|im_end|>'
    has "$out" ,
}

sample_i_uses_seed_plus_i() {
    set -- run $ouro --tokens 5,6,7 --temperature 1 --max-tokens 12 --ignore-eos --json
    ends 0 "$@" --seed 7 --samples 3
    first=$(value tokens 1) third=$(value tokens 3)
    ends 0 "$@" --seed 9
    same "$(value tokens)" "$third"
    [ "$first" != "$third" ]
}

stop_reasons() {
    set -- run $ouro --tokens 5,6,7 --temperature 0 --ignore-eos --json
    ends 0 "$@" --context 10
    same "$(value stop)" context
    ends 0 "$@" --stop e --stop a --stop ' '
    same "$(value stop)" string
    ends 0 run $ouro --tokens 5,6,7 --temperature 100 --max-tokens 20000 --json
    same "$(value stop)" end
    same "$(value tokens | sed 's/.*,//')" 0
}

closing_line_goes_to_standard_error() {
    ends 0 run $ouro Hi --max-tokens 5 --guidance fixed --omega=0.25 --loops 3 --ignore-eos
    has "$err" 'fixed guidance (omega 0.25, reference loop 1), 3 loops'
    has "$err" 'wrote 5 at'
    lacks "$out" guidance
}

runs_on_ids_without_a_tokenizer() {
    mkdir "$work/bare"
    cp $ouro/config.json $ouro/model.safetensors "$work/bare"
    ends 0 run "$work/bare" --tokens 5,6 --max-tokens 3 --json
    same "$(value text)" null
    tokens=$(value tokens)
    ends 0 run "$work/bare" --tokens '[5, 6]' --max-tokens 3
    same "$(cat "$out")" "$tokens"
    refused 1 tokenizer.json run "$work/bare" Hello
}

wrong_calls_end_with_2() {
    refused 2 usage:
    refused 2 "'walk'" walk $ouro
    refused 2 'usage: loopcd run' run
    refused 2 'needs a value' run $ouro Hi --omega
    refused 2 'takes no value' run $ouro Hi --raw=no
    refused 2 sideways run no-such-model Hi --guidance sideways
    refused 2 "found '0'" run $ouro Hi --samples 0
    refused 2 "found '2x'" run $ouro --tokens 1,2x
    refused 2 520 run $ouro --tokens 1,520
    refused 2 'more than once' run $ouro Hi --tokens 1
    refused 2 'needs quotes' run $ouro two words
    refused 2 'no text' run $ouro
    refused 2 empty run $ouro '' --raw
    : >"$work/nothing"
    refused 2 'nothing is empty' run $ouro --file "$work/nothing"
    ends 0 run $ouro '-5 + 3' --max-tokens 1
    ends 0 run $ouro --max-tokens 1 -- --omega
}

misspellings_get_a_suggestion() {
    refused 2 "did you mean 'chat'?" chta $ouro
    refused 2 '--omga; did you mean --omega?' run $ouro Hi --omga=1
    refused 2 'did you mean --max-tokens?' run $ouro Hi --max_tokens 1
    refused 2 'did you mean --max-tokens?' run $ouro Hi -max-tokens 1
    refused 2 'did you mean --temperature?' run $ouro Hi --temp 1
    refused 2 'did you mean --samples?' run $ouro Hi --sample 2
    refused 2 '-m; usage: loopcd run MODEL [PROMPT]' run -m $ouro
}

flag_is_not_taken_as_a_value() {
    refused 2 '--thinking needs a value (on|off)' run $ouro Hi --thinking --max-tokens 2
    refused 2 '--system needs a value' run $ouro Hi --system --json
    ends 0 run $ouro Hi --max-tokens 1 --stop=--json --stop --- --stop --other --omega -1
}

missing_model_gets_advice() {
    refused 1 download.sh run owner/name Hi
    refused 1 download.sh info owner/name
    refused 1 download.sh tokenize owner/name Hi
    refused 1 'no config.json' run $fixtures Hi
    lacks "$err" download.sh
    refused 2 "after the model, 'Why?'" run 'Why?'
}

failures_end_with_1() {
    refused 1 no-such-model run no-such-model Hi
    refused 1 no-such-file run $ouro --file no-such-file
    refused 1 context run $ouro --tokens 1,2,3,4,5 --context 4
    printf 'caf\351' >"$work/latin1"
    refused 1 UTF-8 run $ouro --file "$work/latin1"
    printf '\377\376H\0i\0' >"$work/wide"
    refused 1 UTF-16 run $ouro --file "$work/wide"
}

help_and_manual_come_from_the_table() {
    ends 0 options
    diff "$out" docs/options.md
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    names=$(sed -n 's/^| `\([a-z-]*\)` .*/\1/p' "$out")
    [ -n "$names" ]
    ends 0 score --help
    for name in $names; do same "$(grep -c -e "^  --$name " "$out")" 1; done
}

bench_counts_what_it_times() {
    ends 0 bench $ouro --prompt-tokens 600 --new-tokens 10 --pipeline off --isa portable --json
    same "$(value tokens_read) $(value tokens_written) $(value passes_per_token)" '599 10 4'
    same "$(value isa) $(value temperature) $(value agreement) $(value copied)" 'portable 0 null 0'
    near "$(value prompt_per_second)" "599 / $(value prompt_seconds)" 0.01
    ends 0 bench $ouro --prompt-tokens 1 --new-tokens 6 --samples 3 --json
    near "$(value decode_per_second)" "18 / $(value decode_seconds)" 0.01
    ends 0 bench $ouro --prompt-tokens 8 --new-tokens 1 --amx off --json
    same "$(value uses_amx)" off
    refused 1 context bench $ouro --prompt-tokens 8 --new-tokens 8 --context 10
}

info_needs_only_the_config() {
    mkdir "$work/config"
    cp $ouro/config.json "$work/config"
    ends 0 info "$work/config" --json --loops 3 --prompt-tokens 10
    same "$(value family) $(value loops) $(value vocabulary) $(value window)" 'ouro 3 520 null'
    # Ouro's guidance costs one more product by the head.
    near "$(value flops)" "$(value flops_unguided) + 2 * 10 * 96 * 520" 0
    [ "$(value flops_full_depth)" -gt "$(value flops_unguided)" ]
}

packed_model_answers_as_its_folder() {
    set -- Hi --max-tokens 16 --temperature 0 --json
    ends 0 run $fixtures/qwen3 --window 2-3 --weights int4 "$@"
    tokens=$(value tokens)
    ends 0 pack $fixtures/qwen3 "$work/model.loopcd" --window 2-3 --weights int4
    ends 0 run "$work/model.loopcd" "$@"
    same "$(value tokens)" "$tokens"
    refused 1 no-such-folder pack $ouro "$work/no-such-folder/model.loopcd"
}

pack_spares_a_checkpoint() {
    for name in model.safetensors pytorch_model.bin model.pt config.json chat_template.jinja; do
        echo kept >"$work/$name"
        refused 1 'not a packed model' pack $ouro "$work/$name"
        same "$(cat "$work/$name")" kept
    done
    ends 0 pack $ouro "$work/packed.safetensors"
    ends 0 pack $ouro "$work/packed.safetensors"
}

for family in ouro huginn parcae qwen3 llama; do check greedy_matches_the_publisher $family; done
check prompt_is_a_user_turn_unless_raw
check raw_text_gets_the_start_token
check files_are_read_byte_for_byte
check paths_may_be_in_any_script
check special_spellings_stay_text
check sample_i_uses_seed_plus_i
check stop_reasons
check closing_line_goes_to_standard_error
check runs_on_ids_without_a_tokenizer
check wrong_calls_end_with_2
check misspellings_get_a_suggestion
check flag_is_not_taken_as_a_value
check missing_model_gets_advice
check failures_end_with_1
check help_and_manual_come_from_the_table
check bench_counts_what_it_times
check info_needs_only_the_config
check packed_model_answers_as_its_folder
check pack_spares_a_checkpoint

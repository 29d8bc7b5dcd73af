#!/bin/sh
# demo.sh LOOPCD [FLAG...]: the body of `make demo`, which sets the DEMO_ variables.
set -eu
loopcd=$1
shift

if [ -e "$DEMO_REPO" ]; then
    model=$DEMO_REPO
else
    model=$DEMO_MODELS/$DEMO_REPO
    sh "$(dirname "$0")/download.sh" "$DEMO_REPO" "$model" || {
        printf "There is no folder '%s', and it could not be downloaded.\n" "$DEMO_REPO" >&2
        exit 1
    }
fi

# Greedy, so that the answers differ by guidance alone.
set -- --temperature 0 --max-tokens 120 --thinking off "$@"

printf '\nQuestion: %s\n\nWithout guidance:\n' "$DEMO_PROMPT"
"$loopcd" run "$model" "$@" --guidance off -- "$DEMO_PROMPT"
printf '\nWith LoopCD:\n'
"$loopcd" run "$model" "$@" -- "$DEMO_PROMPT"
printf '\nNext: %s chat %s\n' "$loopcd" "$model"

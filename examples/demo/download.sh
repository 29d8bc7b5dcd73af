#!/bin/sh
# Downloads what loopcd needs of a Hugging Face repository. Run it again to resume.
#
#     download.sh REPO DIR
#
# HF_ENDPOINT names a mirror, and HF_TOKEN opens a gated repository.
set -eu

fail() {
    printf 'download.sh: %s\n' "$*" >&2
    exit 1
}

if [ $# -ne 2 ]; then
    echo 'usage: download.sh OWNER/NAME DIR' >&2
    exit 2
fi
if ! printf '%s\n' "$1" | grep -Eq '^[A-Za-z0-9][A-Za-z0-9._-]*/[A-Za-z0-9._-]+$'; then
    printf "download.sh: found '%s', expected OWNER/NAME, such as ByteDance/Ouro-1.4B\n" "$1" >&2
    exit 2
fi
repo=$1
dir=$2
endpoint=${HF_ENDPOINT:-https://huggingface.co}
endpoint=${endpoint%/}

# The token goes through a pipe, where other users cannot read it as they could an argument.
request() {
    if [ -n "${HF_TOKEN:-}" ]; then
        printf 'header = "Authorization: Bearer %s"\n' "$HF_TOKEN"
    fi | curl --config - --fail --location --connect-timeout 30 --speed-limit 1 --speed-time 300 "$@"
}

# fetch BASE_URL NAME [CURL_OPTION]: returns 1 if there is no such file. A file gets its name only
# when it is whole.
fetch() {
    [ -f "$dir/$2" ] && return 0
    part=$dir/$2.part
    for attempt in 1 2 3 4; do
        result=0
        code=$(request "${3:---silent}" --continue-at - --output "$part" \
            --write-out '%{http_code}' "$1/$2") || result=$?
        case $result:$code in
        0:200 | 0:206)
            mv "$part" "$dir/$2" || exit 1
            return 0
            ;;
        *:404) return 1 ;;
        *:401 | *:403) fail "no access to $1/$2 (HTTP $code): check the name, or set HF_TOKEN" ;;
        33:* | *:416) rm -f "$part" ;; # the server cannot go on from there
        23:*) fail "cannot write $part: is the disk full?" ;;
        *) [ "$attempt" -eq 4 ] || sleep $((attempt - 1)) ;;
        esac
    done
    fail "cannot download $1/$2 (curl status $result, HTTP $code); run this again to resume"
}

fetch_weights() {
    echo "downloading $1" >&2
    if [ -t 2 ]; then fetch "$base" "$1" --progress-bar; else fetch "$base" "$1"; fi
}

exists() {
    [ -f "$dir/$1" ] ||
        [ "$(request --silent --head --output /dev/null --write-out '%{http_code}' "$base/$1")" != 404 ]
}

# The revision is pinned on the first run, so that a resumed download cannot mix two.
pin_revision() {
    url=$endpoint/$repo/resolve/main/config.json
    request --silent --show-error --output "$dir/.config" "$url" ||
        fail "cannot get config.json of $repo from $endpoint: check the name, or set HF_TOKEN"
    if [ -f "$dir/config.json" ] && ! cmp -s "$dir/.config" "$dir/config.json"; then
        rm -f "$dir/.config"
        fail "$dir holds another model: choose another folder"
    fi
    mv "$dir/.config" "$dir/config.json"
    commit=$(request --silent --head "$url" | tr '[:upper:]' '[:lower:]' |
        sed -n 's/^x-repo-commit: *\([0-9a-f]*\).*/\1/p' | head -n 1)
    echo "$repo ${commit:-main}" >"$dir/.source"
}

command -v curl >/dev/null || fail 'curl is not installed'
mkdir -p "$dir"
[ -s "$dir/.source" ] || pin_revision
read -r source revision <"$dir/.source"
[ "$source" = "$repo" ] || fail "$dir holds $source: choose another folder for $repo"
base=$endpoint/$repo/resolve/$revision

# Once a download is complete, no network is needed for as long as its files are there.
if [ -f "$dir/.complete" ]; then
    missing=
    while read -r name; do [ -f "$dir/$name" ] || missing=$name; done <"$dir/.complete"
    [ -n "$missing" ] || exit 0
fi

fetch "$base" config.json || fail "$repo has no config.json"
for name in generation_config.json tokenizer_config.json chat_template.jinja; do
    fetch "$base" $name || true
done

# Parcae's tokenizers have repositories of their own.
if ! fetch "$base" tokenizer.json; then
    grep -q ParcaeConfig "$dir/config.json" || fail "$repo has no tokenizer.json"
    case $repo in
    */benice-*) tokenizer=SandyResearch/parcae-climbmix-tokenizer ;;
    *) tokenizer=SandyResearch/parcae-tokenizer ;;
    esac
    fetch "$endpoint/$tokenizer/resolve/main" tokenizer.json || fail "$tokenizer has no tokenizer.json"
fi

if fetch "$base" model.safetensors.index.json; then
    # Only plain names are taken, so that an index cannot send a file outside the folder.
    weights=$(tr '"' '\n' <"$dir/model.safetensors.index.json" | grep '\.safetensors$' | sort -u)
    if printf '%s\n' "$weights" | grep -Evq '^[A-Za-z0-9][A-Za-z0-9._-]*$'; then
        fail "model.safetensors.index.json of $repo does not list plain file names"
    fi
elif exists model.safetensors; then
    weights=model.safetensors
elif exists pytorch_model.bin; then
    weights=pytorch_model.bin
else
    fail "$repo has neither model.safetensors, an index of shards nor pytorch_model.bin"
fi
for name in $weights; do
    [ -f "$dir/$name" ] || fetch_weights "$name" || fail "$repo has no $name"
done

ls "$dir" >"$dir/.listing"
mv "$dir/.listing" "$dir/.complete"

#!/bin/sh
# usage: host-settings.sh FOLDER
# Writes down how this host reaches its package indexes, so that a build can go the same way.
set -eu
folder=$1
mkdir -p "$folder"

: >"$folder/apt.conf"
if command -v apt-config >/dev/null; then
    apt-config dump |
        grep -iE '^Acquire::(Check-|Retries |https?::(Proxy[ :]|Timeout ))' >"$folder/apt.conf" || true
    apt-get indextargets --format 'deb $(REPO_URI) bookworm main' 'Origin: Debian' 'Label: Debian' |
        sed -n 1p >"$folder/sources.list"
fi

# Lines like index-url=VALUE, of which the last counts. The environment works without a pip.
pip_options=$(
    # With `user = true` in its configuration, pip would list the user's file alone.
    PIP_USER=0 python3 -m pip config list 2>/dev/null |
        sed -nE "s/^(global|install)\.([a-z-]+)='(.*)'$/\2=\3/p"
    env | awk -F= '/^PIP_/ { name = tolower(substr($1, 5)); gsub("_", "-", name)
        print name substr($0, length($1) + 1) }'
)
pip_option() {
    printf '%s\n' "$pip_options" | sed -n "s/^$1=//p" | sed -n '$ { s/\\n/ /g; p; }'
}
{
    echo '[global]'
    for name in index-url extra-index-url trusted-host proxy timeout default-timeout retries; do
        value=$(pip_option $name)
        [ -z "$value" ] || printf '%s = %s\n' $name "$value"
    done
} >"$folder/pip.conf"

printf '%s\n' "$(pip_option cert)" "${REQUESTS_CA_BUNDLE:-}" "${SSL_CERT_FILE:-}" \
    /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt | sort -u |
    while read -r bundle; do
        [ ! -f "$bundle" ] || { cat "$bundle" && echo; }
    done >"$folder/ca.crt"

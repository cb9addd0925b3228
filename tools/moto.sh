#!/usr/bin/env bash
# moto, a stand-in for AWS, on a free port of loopback.
#
#   tools/moto.sh COMMAND...   starts it, runs the command with AWS_ENDPOINT_URL set, and stops it
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"

[[ $# -gt 0 ]] || die "usage: tools/moto.sh COMMAND..."
need moto_server "run tools/build.sh moto_server"
log=$(mktemp)
moto_server -H 127.0.0.1 -p 0 < /dev/null > "$log" 2>&1 &
moto=$!
trap 'kill "$moto"; rm -f "$log"' EXIT
until url=$(grep -Eom 1 'http://127\.0\.0\.1:[0-9]+' "$log"); do
  kill -0 "$moto" 2> /dev/null || die "moto_server ended: $(tail -n 5 "$log")"
  sleep 0.2
done
AWS_ENDPOINT_URL=$url "$@"

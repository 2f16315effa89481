#!/bin/sh
# The HTTP API from a shell. Start `lastword up` with LASTWORD_HTTP__API_TOKEN set, and then:
#
#     LASTWORD_HTTP__API_TOKEN=... sh examples/curl.sh [CHAT [URL]]
set -eu
chat=${1:-api:demo}
url=${2:-http://127.0.0.1:8080}
token=${LASTWORD_HTTP__API_TOKEN:?set it to the token that ingress has}

api() {
  route=$1
  shift
  curl --silent --show-error --fail-with-body -H "Authorization: Bearer $token" "$@" "$url/v1/$route"
  echo
}

# `-T -` sends standard input as it comes. With the key, a second run delivers nothing more.
{ printf 'Building... '; sleep 0.2; echo 'done.'; } |
  api "chats/$chat/turns" -X POST -T - -H 'Content-Type: text/plain' -H 'Idempotency-Key: build-7'

# Events in place of text.
api "chats/$chat/turns" -X POST -T - -H 'Content-Type: application/x-ndjson' <<'EVENTS'
{"type": "tool", "name": "deploy"}
{"type": "tool", "name": "deploy", "state": "done"}
{"type": "delta", "text": "Version 7 is **live**."}
EVENTS

# A question for the built-in agent, and the state of the turn that answers it.
turn=$(api "chats/$chat/messages" -H 'Content-Type: application/json' -d '{"text": "Hello there"}' |
  cut -d '"' -f 4)
api "turns/$turn"

# To watch the chat until Ctrl-C:
#     api "chats/$chat/events" --no-buffer

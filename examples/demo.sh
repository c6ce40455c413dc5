# shellcheck shell=bash
# What the examples' `run` scripts share. Set ROOST to use a binary that is already built.

if [ -z "${ROOST:-}" ]; then
  project="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
  (cd "$project" && cargo build --release --locked)
  ROOST="${CARGO_TARGET_DIR:-$project/target}/release/roost"
fi
WORK="$(mktemp -d)"

stop_roost() {
  if [ -n "${pid:-}" ] && kill "$pid" 2>/dev/null; then
    wait "$pid" || true
  fi
  rm -r "$WORK"
}
trap stop_roost EXIT

# Runs a command until it succeeds, for about a minute at most.
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    if [ "$SECONDS" -gt "$deadline" ] || ! kill -0 "$pid" 2>/dev/null; then
      echo "gave up waiting for: $*" >&2
      cat "$WORK/log" >&2
      return 1
    fi
    sleep 0.1
  done
}

# Takes flags of `roost up`. Sets ROUTER, and ROOST_ADMIN, which the other commands read.
start_roost() {
  "$ROOST" up --json --listen 127.0.0.1:0 --admin 127.0.0.1:0 --data-dir "$WORK/data" "$@" \
    >"$WORK/ready" 2>"$WORK/log" &
  pid=$!
  wait_until test -s "$WORK/ready"
  ROUTER="$(sed 's/.*"router":"\([^"]*\)".*/\1/' "$WORK/ready")"
  ROOST_ADMIN="$(sed 's/.*"admin":"\([^"]*\)".*/\1/' "$WORK/ready")"
  export ROUTER ROOST_ADMIN
}

# Takes a path of the admin API, and then curl's arguments.
admin() {
  curl --silent --show-error --fail --noproxy '*' "http://$ROOST_ADMIN$1" "${@:2}"
}

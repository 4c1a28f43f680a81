#!/bin/sh
# Builds the pstest server into build/ if it is missing or stale, and prints its path.
# Needs Debian's golang-go and golang-google-cloud-dev; exits 3 without them.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
binary=$here/build/pstest
export GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0

if [ ! -x "$binary" ] || [ -n "$(find "$here/main.go" -newer "$binary")" ]; then
    if ! command -v go >/dev/null || [ ! -d "$GOPATH/src/cloud.google.com/go/pubsub/pstest" ]; then
        echo "pstest needs the Debian packages golang-go and golang-google-cloud-dev" >&2
        exit 3
    fi
    # Optimising and debugging data are much of a first build. The rename leaves no partial file.
    go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$binary.$$" "$here/main.go"
    mv "$binary.$$" "$binary"
fi
echo "$binary"

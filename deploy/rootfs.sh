#!/bin/sh
# Lays out what the image holds: the binary, the shared libraries that it loads, and a folder for the store.
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 BINARY FOLDER" >&2
    exit 64
fi
binary=$1
folder=$2

# The image's user owns none of these files, so everyone must be able to read them.
umask 022
install -D --strip "$binary" "$folder/system/usr/local/bin/a2a-sidecar"
for library in $(ldd "$binary" | grep -o '/[^ ]*'); do
    install -D "$library" "$folder/system$library"
done
mkdir -p "$folder/state/a2a-sidecar"

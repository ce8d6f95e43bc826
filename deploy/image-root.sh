#!/usr/bin/env bash
# Lays out the image: the binary with its libraries, the trusted authorities, and the first-party plugins.
set -euo pipefail
binary=$1 plugins=$2 root=$3

install -D --strip "$binary" "$root/bin/trimtab"
for file in $(ldd "$binary" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do
  install -D "$file" "$root$file"
done
for source in "$(dirname "$0")"/../plugins/*/; do
  name=$(basename "$source")
  install -D -m 644 "$plugins/$name.wasm" "$root/plugins/$name.wasm"
done
mkdir -p "$root/var/cache/trimtab"

#!/usr/bin/env bash
# What is left of a deleted object has no UID.
set -euo pipefail

jq -r '.object.metadata | "\(if .uid then "seen" else "gone" end) \(.namespace)/\(.name)"' >> "$1"

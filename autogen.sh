#!/bin/sh
set -eu
cd "$(dirname "$0")"
exec autoreconf --install --force

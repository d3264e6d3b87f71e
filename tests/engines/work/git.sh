#!/bin/sh
set -eu
git config --global user.name agent
git config --global user.email agent@example.com
git init --quiet --initial-branch=main /work/repository
cd /work/repository
echo content >file
git add file
git commit --quiet --message='Add a file'
git gc --quiet
git clone --quiet "file://$PWD" /tmp/clone
git -C /tmp/clone log --format=%s

#!/usr/bin/env bash
# Builds the program once, and packs it as an archive, a Python wheel and an npm package:
#
#   packaging/build.sh OUT [MATURIN OPTIONS]
#
# Needs Rust, npm and `pip install 'maturin[zig]'`. Without options it makes the optimised build that is shipped. On
# Linux, Zig links that against glibc 2.17, so that it runs on any distribution that has glibc.
set -euo pipefail

mkdir -p "${1:?usage: build.sh OUT [MATURIN OPTIONS]}"
out=$(cd "$1" && pwd)
shift
if [ $# = 0 ] && [ "$(uname)" = Linux ]; then
    set -- --release --zig --compatibility manylinux2014
elif [ $# = 0 ]; then
    set -- --release
fi
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

maturin build --locked --out "$work" "$@"
python3 -m zipfile --extract "$work"/*.whl "$work/wheel"
mv "$work"/*.whl "$out"

mkdir "$work/package"
cp ../LICENSE ../README.md "$work/package"
install -m 755 "$work"/wheel/*.data/scripts/selkie "$work/package"
cd "$work/package"
version=$(./selkie --version | cut -d' ' -f2)
os=$(node -p process.platform)
cpu=$(node -p process.arch)
tar czf "$out/selkie-$version-$os-$cpu.tar.gz" selkie LICENSE README.md

# The command is the program itself, so that no start of Node.js comes before it.
cat >package.json <<END
{
  "name": "selkie-$os-$cpu",
  "version": "$version",
  "description": "An agent shell scripted in Lua",
  "license": "MIT",
  "os": ["$os"],
  "cpu": ["$cpu"],
  "bin": { "selkie": "selkie" }
}
END
npm pack --silent --pack-destination "$out"

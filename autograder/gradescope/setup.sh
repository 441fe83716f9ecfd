#!/usr/bin/env bash
# Gradescope runs this once, as root, to build its image. Only system packages are installed outside $home.
set -euo pipefail
home="${AUTOGRADER_DIR:-/autograder}"
version="$(cat "$home/source/python-version")"
umask 022 # students' code runs as another user, who must be able to read Python and labsolvers
export PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 DEBIAN_FRONTEND=noninteractive

install_packages() { apt-get update -qq && apt-get install -y -qq "$@"; }

/sbin/ldconfig -p | grep libseccomp.so >/dev/null || install_packages libseccomp2

if python="$(PATH=/usr/local/bin:/usr/bin command -v "python$version")"; then
  "$python" -c 'import ensurepip' 2>/dev/null || install_packages "python$version-venv"
else # the image has a different Python version, usually an older one
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
  python3 -m pip install --quiet --target "$home/uv" uv
  UV_PYTHON_INSTALL_DIR="$home/python" "$home/uv/bin/uv" python install --no-bin "$version"
  python="$(ls -d "$home/python/cpython-$version".*/bin/python3 | tail -n 1)"
fi
"$python" -m venv "$home/venv"
"$home/venv/bin/python" -m pip install --quiet --requirement "$home/source/requirements.txt"

rm -rf "$home/kit"
cp -r "$home/source/kit" "$home/kit"
chmod -R a+rX,go-w "$home/kit"
# Compiles labsolvers, and fails at build time, not at the first submission, if code cannot be confined.
cd "$home/source"
PYTHONPATH="$home/source:$home/kit" \
  "$home/venv/bin/python" -m autograder.gradescope.run "$home" --warm-up

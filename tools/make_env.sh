#!/usr/bin/env bash
# `make env`: builds environment.yml, and adds this project, its tools and Detectron2.
# An earlier environment is put back unless the new one is whole.
set -euo pipefail
conda=$1 prefix=$2
earlier=build/earlier-env
detectron2=$PWD/build/detectron2

put_back() {
  if [ ! -e "$prefix/.ready" ] && [ -e "$earlier" ]; then
    rm -rf "$prefix"
    mv "$earlier" "$prefix"
    echo "The earlier environment is back in $prefix." >&2
  fi
}

mkdir -p build
put_back # after a kill
rm -rf "$detectron2"
"$conda" create --yes --quiet --prefix "$detectron2" --override-channels --channel conda-forge \
  --no-deps 'detectron2=0.6=cpu_py312*_17'

# An environment works only where it was built, so the earlier one has to step aside.
trap put_back EXIT
rm -rf "$earlier"
[ ! -e "$prefix" ] || mv "$prefix" "$earlier"
"$conda" env create --yes --quiet --prefix "$prefix" --file environment.yml
python=$prefix/bin/python
"$python" -m pip install --quiet --no-compile --editable '.[export,mit]' \
  --group dev --group detectron2
"$python" tools/add_detectron2.py "$detectron2"
# On all cores, where pip would take one. Some libraries ship examples that do not compile.
"$python" -m compileall -qq -j 0 "$prefix"/lib/python3.??/site-packages || true
"$python" -c 'import detectron2.engine'
touch "$prefix/.ready"
rm -rf "$earlier" "$detectron2"

#!/usr/bin/env bash
# `make env`: builds environment.yml with the cpu or the cuda build of torch.
# An earlier environment is put back unless the new one is whole.
set -euo pipefail
conda=$1 prefix=$2 build=$3
earlier=build/earlier-env
recipe=build/environment.yml
log=build/solve.log

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

write_recipe() {
  local packages='detectron2=0.6=cpu*'
  if [ "$build" = cuda ]; then
    # Detectron2 has no CUDA build for this torch, and its CPU build forbids a CUDA torch. We use
    # none of its compiled operators, so it is added afterwards. These are what else it needs.
    packages='cloudpickle future fvcore=0.1.5 hydra-core>=1.1 iopath>=0.1.7,<0.1.10 omegaconf>=2.1'
    packages+=' pydot setuptools<82 termcolor yacs'
  fi
  mkdir -p build
  awk -v build="$build" -v packages="$packages" '
    $2 == "detectron2=0.6" { n = split(packages, names); for (i = 1; i <= n; i++) print "  - " names[i]; next }
    $2 ~ /^pytorch=/ { $0 = $0 "=" build "*" }
    { print }' environment.yml >"$recipe"
}

put_back() {
  if [ ! -e "$prefix/.ready" ] && [ -e "$earlier" ]; then
    rm -rf "$prefix"
    mv "$earlier" "$prefix"
    echo "The earlier environment is back in $prefix." >&2
  fi
}

case $build in
  cpu) way_out='Check that conda-forge can be reached.' ;;
  cuda) way_out='It needs Linux and an NVIDIA driver for CUDA 12 or later. Update the driver, or run
`make env BUILD=cpu` to work without the GPU. docs/gpu.md has other ways.' ;;
  *) fail "BUILD is cpu or cuda, not $build." ;;
esac

write_recipe
put_back # after a kill
"$conda" env create --dry-run --yes --prefix "$PWD/build/trial" --file "$recipe" &>"$log" ||
  fail "No environment with the $build build of torch can be solved here, and nothing was changed.
The solver's reasons are in $log.
$way_out"

# An environment works only where it was built, so the earlier one has to step aside.
trap put_back EXIT
rm -rf "$earlier"
[ ! -e "$prefix" ] || mv "$prefix" "$earlier"
"$conda" env create --yes --quiet --prefix "$prefix" --file "$recipe"
python=$prefix/bin/python
if [ "$build" = cuda ]; then
  # The tested build, which is the one for this Python and this torch.
  "$conda" install --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    --no-deps 'detectron2=0.6=cpu_py312*_17'
  "$python" -c 'import detectron2.engine, torch; assert torch.version.cuda' ||
    fail "Detectron2 does not work with the cuda build of torch here. $way_out"
fi
"$python" -m pip install --quiet --no-deps --no-build-isolation --editable .
touch "$prefix/.ready"
rm -rf "$earlier"

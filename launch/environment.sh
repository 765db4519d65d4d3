# shellcheck shell=bash
# Sourced by local.sh and test.sh: makes the virtual environment if need be, and puts it on PATH.
#   MPI      mpich (default), openmpi, or site for the library that the system provides
#   VENV     where the environment lives (default: .venv in the checkout)
#   PYTHON   what makes it (default: python3)

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
MPI=${MPI:-mpich}
case $MPI in
    mpich) VENV=${VENV:-$root/.venv} ;;
    openmpi | site) VENV=${VENV:-$root/.venv-$MPI} ;;
    *) echo "MPI must be mpich, openmpi or site, not '$MPI'" >&2; exit 2 ;;
esac

# install_with EXTRA: installs again only if a source file has changed since.
install_with() {
    local extras stamp=$VENV/.installed-$MPI-${1:-plain}
    extras=$(printf '%s\n' "${MPI#site}" "${1:-}" | sed '/^$/d' | paste -sd, -)
    [ -x "$VENV/bin/pip" ] || "${PYTHON:-python3}" -m venv "$VENV"
    if [ ! -e "$stamp" ] || [ -n "$(find "$root"/{dog_mpi,pyproject.toml,setup.py} -type f \
        ! -name '*.pyc' ! -name '*.so' -newer "$stamp")" ]; then
        echo "Installing into $VENV; the first time takes a minute or two." >&2
        "$VENV/bin/pip" install --quiet "$root${extras:+[$extras]}"
        touch "$stamp"
    fi
    export PATH=$VENV/bin:$PATH
}

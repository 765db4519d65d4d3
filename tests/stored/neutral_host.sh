# shellcheck shell=bash
# Sourced by the scripts that store runs, since a run records its host's name and its paths. Needs root.
# The script begins again on a host named `host`, in an empty /mnt. Its $1 is then the archive's full path.
if [[ ${2:-} != inside ]]; then exec unshare --mount --uts "$0" "$(realpath "$1")" inside; fi
tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
PYTHONPATH=$tests:$tests/plugins${PYTHONPATH:+:$PYTHONPATH}
export PYTHONPATH
hostname host
mount -t tmpfs tmpfs /mnt
cd /mnt || exit

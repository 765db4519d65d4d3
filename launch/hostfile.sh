#!/usr/bin/env bash
# Runs dog_mpi over ssh on the hosts in a file, with the python and mpirun that are on PATH here.
#
#     [RANKS=N] launch/hostfile.sh HOSTS [CONFIG.yaml] [key.path=value ...] --out SHARED_DIR
#
# Each line of HOSTS is `host`, `host:SLOTS` or `host slots=SLOTS`. Ranks fill the hosts in order, by default all
# slots. They get this shell's environment. MPIRUN_FLAGS adds flags for mpirun.
set -euo pipefail

refuse() { echo "hostfile.sh: $*" >&2; exit 2; }

[ -r "${1:-}" ] || refuse "the first argument must be a readable host file"
file=$1
shift
hosts='' slots=0
pattern='^([[:alnum:]][[:alnum:]._-]*)((:|[[:space:]]+slots=)([1-9][0-9]*))?$'
while read -r line; do
    [[ $line =~ $pattern ]] || refuse "$file: expected host, host:SLOTS or 'host slots=SLOTS', not '$line'"
    hosts+=${hosts:+,}${BASH_REMATCH[1]}:${BASH_REMATCH[4]:-1}
    slots=$((slots + ${BASH_REMATCH[4]:-1}))
done < <(awk '{ sub(/#.*/, ""); sub(/[ \t\r]+$/, "") } NF' "$file")

RANKS=${RANKS:-$slots}
[[ $RANKS =~ ^[1-9][0-9]*$ && $RANKS -le $slots ]] || refuse "RANKS is '$RANKS', but $file has $slots slots"
read -ra flags <<< "${MPIRUN_FLAGS:-}"
case $(mpirun --version) in
    *"Open MPI"* | *OpenRTE*)
        flags+=(--host "$hosts")
        # Unlike the others, Open MPI passes on only the variables that -x names.
        for name in $(compgen -e); do
            [[ $name =~ ^(_|HOSTNAME|DISPLAY|PWD|OLDPWD|SHLVL|(SSH|OMPI|PMIX|PRTE)_.*)$ ]] || flags+=(-x "$name")
        done
        ;;
    *Intel*)  # It takes slots only from a regular file, which is unlinked here so that none is left.
        machines=$(mktemp)
        exec 9> "$machines"
        rm "$machines"
        tr , '\n' <<< "$hosts" >&9
        flags+=(-machinefile /dev/fd/9)
        ;;
    *) flags+=(-hosts "$hosts") ;;
esac
exec mpirun "${flags[@]}" -n "$RANKS" "$(command -v python)" -m dog_mpi "$@"

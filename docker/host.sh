#!/bin/sh
# A host of the Compose cluster: `keys` makes the cluster's ssh keys once, and `serve` lets mpirun in.
set -eu

if [ "$1" = keys ]; then
    for name in host user; do
        [ -e "/keys/$name" ] || ssh-keygen -q -t ed25519 -N '' -f "/keys/$name"
    done
    echo "cluster $(cat /keys/host.pub)" > /keys/known_hosts
else
    exec /usr/sbin/sshd -D -e -f /dev/null -p 2222 -h /keys/host -o PidFile=none -o PasswordAuthentication=no \
        -o KbdInteractiveAuthentication=no -o AuthorizedKeysFile=/keys/user.pub -o "ListenAddress=${2:-0.0.0.0}"
fi

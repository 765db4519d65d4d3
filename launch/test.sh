#!/usr/bin/env bash
# Runs the tests, installing what they need first. Arguments go to pytest.
set -euo pipefail

# shellcheck source=launch/environment.sh
source "$(dirname "$0")/environment.sh"
install_with test
cd "$root"
unset PYTHONDONTWRITEBYTECODE  # Or pytest would compile the tests and its plugins again in every process.
exec pytest -q --numprocesses 2 --dist worksteal "$@"

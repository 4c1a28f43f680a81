#!/usr/bin/env bash
# Has gcloud's own linter and parsers check the deploy's commands, app.yaml and cron.yaml.
# gcloud runs with no network, which needs Linux.
#
# Usage: deploy/lint.sh [FOLDER]
# FOLDER holds a Google Cloud SDK. Without one, micromamba installs it (800 MB) in build/gcloud.
set -euo pipefail
sdk=$(realpath -m "${1:-$(dirname "$0")/../build/gcloud}")
cd "$(dirname "$0")/.."

# gcloud is pure Python, so this build runs on Arm too.
if [[ ! -d $sdk && $# -eq 0 ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or run: deploy/lint.sh FOLDER_OF_A_GOOGLE_CLOUD_SDK" >&2
        exit 2
    fi
    micromamba create --yes --quiet --prefix "$sdk" --platform linux-64 \
        --no-deps --channel conda-forge google-cloud-sdk
fi
program=$(find "$sdk" -maxdepth 4 -path '*/lib/gcloud.py' | head -n 1)
PACELINE_TEST_GCLOUD=$(dirname "${program:?there is no lib/gcloud.py in $sdk}") \
    exec .venv/bin/pytest -q -rP tests/deploy/check_with_gcloud.py

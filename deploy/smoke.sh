#!/usr/bin/env bash
# Checks a deployment from the outside, and passes one job through it.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/common.sh"

usage() {
    cat <<'END'
Usage: deploy/smoke.sh --project ID [--target NAME --payload JSON]

Checks that the service is up and wants a token, that cron runs the dispatcher, and that a probe
passes through the pipeline. Then publishes a job to the jobs topic and waits for it to succeed.
That is a real call to the target's API.
Without --target, the job goes to the demo API, if that is deployed.
END
}

target='' payload=''

option() {
    case $1 in
    --project) project=$2 ;;
    --region) ;; # Accepted, so that all the scripts take the same arguments.
    --target) expect "$1" "$2" '[A-Za-z0-9_.-]+' "a target's name" && target=$2 ;;
    --payload) payload=$2 ;;
    esac
}

read_options "" "--project --region --target --payload" "$@"
[[ ${target:+given} == "${payload:+given}" ]] || die "--target and --payload go together"
begin

ask_service ready
if [[ -z $target ]]; then
    versions=$(app_versions)
    if [[ -z $(starting "$demo_service/paceline-" "$versions") ]]; then
        say "No job was sent, so no API was called. To send one: --target and --payload."
        exit
    fi
    target=demo-api payload='{"name": "Smoke test"}'
fi
id=smoke-$(date -u +%Y%m%dt%H%M%S)-$RANDOM
cloud pubsub topics publish "$jobs" --message="$payload" --attribute="target=$target,id=$id" \
    >/dev/null
ask_service "succeeded $id"

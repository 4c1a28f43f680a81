#!/usr/bin/env bash
# Deletes what deploy.sh created.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/common.sh"

usage() {
    cat <<'END'
Usage: deploy/teardown.sh --project ID --region REGION [OPTION]...

Deletes the pipeline, with its Cloud SQL instance, its secrets and every job on record.

  --force        go on although jobs are unfinished, or the service cannot say
  --yes          do not ask first
  --cron FILE    the cron.yaml of the project's other App Engine services
END
}

force=false yes=false

option() {
    case $1 in
    --project) project=$2 ;;
    --region) region=$2 ;;
    --cron) other_cron=$2 ;;
    --force) force=true ;;
    --yes) yes=true ;;
    esac
}

refuse_if_busy() {
    $force || ask_service idle || die "nothing was deleted. To delete it anyway: --force"
}

confirm() {
    echo "This deletes Paceline from $project, with its database, results and dead letters."
    local answer
    read -r -p "Type the project's id to go on: " answer || answer=''
    [[ $answer == "$project" ]] || die "nothing was deleted"
    refuse_if_busy # The question may have waited a long time.
}

delete_services() {
    local name running
    cloud app deploy "$scratch/cron.yaml"
    for name in "$service" "$demo_service"; do
        running=$(starting "$name/" "$versions")
        if [[ -n $running && $running == "$(starting "$name/paceline-" "$versions")" ]]; then
            cloud app services delete "$name"
        fi
    done
    running=$(run_services)
    for name in "$function" "$schema_check"; do
        ! has "$running" "$name" || cloud run services delete "$name" --region="$region"
    done
}

# delete_labelled COMMAND_GROUP...
delete_labelled() {
    local name found
    found=$(names "$@" list --filter="labels.$label")
    for name in $found; do cloud "$@" delete "$name"; done
}

delete_database() {
    [[ -n $database_region ]] || return 0
    cloud sql instances patch "$instance" --no-deletion-protection
    cloud sql instances delete "$instance"
}

delete_accounts() {
    local ours='^paceline-(function|service|push|build|public|group-.*)@' accounts account roles role
    accounts=$(cloud iam service-accounts list --format='value(email)')
    for account in $accounts; do
        [[ $account =~ $ours ]] || continue
        roles=$(cloud projects get-iam-policy "$project" --flatten='bindings[].members' \
            --filter="bindings.members=\"serviceAccount:$account\"" \
            --format='value(bindings.role)' | sort -u)
        for role in $roles; do
            cloud projects remove-iam-policy-binding "$project" --all \
                --member="serviceAccount:$account" --role="$role" >/dev/null
        done
        cloud iam service-accounts delete "$account"
    done
}

read_options "--force --yes" "--project --region --cron" "$@"
expect_region
begin

versions=$(app_versions)
check_other_cron "$versions"
helper merge_cron "$other_cron" >"$scratch/cron.yaml"
database_region=$(our_instance region)
[[ ${database_region:-$region} == "$region" ]] ||
    die "the deployment is in $database_region, not $region"
refuse_other_region
refuse_if_busy
$yes || confirm

delete_services
delete_labelled pubsub subscriptions
delete_labelled pubsub topics
delete_database
delete_labelled secrets
delete_accounts
say "Deleted. The App Engine app, its default service and the built images remain."

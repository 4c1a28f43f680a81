#!/usr/bin/env bash
# Takes a GCP project to a working pipeline, or upgrades the one that is there.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/deploy/steps/prepare.sh"
source "$root/deploy/steps/accounts.sh"
source "$root/deploy/steps/pubsub.sh"
source "$root/deploy/steps/secrets.sh"
source "$root/deploy/steps/database.sh"
source "$root/deploy/steps/function.sh"
source "$root/deploy/steps/app_engine.sh"

usage() {
    cat <<'END'
Usage: deploy/deploy.sh --project ID --region REGION [OPTION]...

Deploys Paceline, or upgrades it. Running it again is safe. See docs/deploy.md.

  --dry-run              print the gcloud commands of a first run, and run none
  --config FILE          default: ./paceline.toml, or the demo if there is none
  --include PATH         also upload this file or folder, from beside the config (repeatable)
  --env NAME             give the function this variable, through Secret Manager (repeatable)
  --group NAME           a worker group that the config does not name (repeatable)
  --demo-api             also deploy the stand-in API, as the target "demo-api"
  --cron FILE            the cron.yaml of the project's other App Engine services
  --db-tier TIER         of the Cloud SQL instance, when it is created (default: db-f1-micro)
  --existing-database    use the PostgreSQL at $PACELINE_DATABASE_URL instead
  --db-connections N     the database's connection limit (default: by tier, or else 25)
  --max-instances N      of the function (default: what the database allows, up to 4)
  --instance-class C     of the cron service: F1 (default), F2, F4 or F4_1G
  --wait SECONDS         for each check of the running service to pass (default: 300)
END
}

config='' demo_api=false existing_database=false db_tier='' db_connections='' max_instances=''
stage_options=()

option() {
    case $1 in
    --project) project=$2 ;;
    --region) region=$2 ;;
    --dry-run) dry_run=true ;;
    --config) config=$2 ;;
    --demo-api) demo_api=true ;;
    --cron) other_cron=$2 ;;
    --existing-database) existing_database=true ;;
    --db-tier) expect "$1" "$2" 'db-[A-Za-z0-9-]+' "a tier such as db-g1-small" && db_tier=$2 ;;
    --db-connections) expect "$1" "$2" '[1-9][0-9]{0,5}' "a whole number" && db_connections=$2 ;;
    --max-instances) expect "$1" "$2" '[1-9][0-9]{0,3}' "a whole number" && max_instances=$2 ;;
    --wait) expect "$1" "$2" '[0-9]{1,5}' "a number of seconds" && patience_s=$2 ;;
    *) stage_options+=("$1=$2") ;;
    esac
}

finish() {
    local url
    url=$(service_url "$service")
    step "$($dry_run && echo "Nothing was changed. After a real run" || echo Deployed)"
    say "Check it:"
    echo "  $root/deploy/smoke.sh --project $project"
    say "Point the paceline command and Client at it:"
    echo "  export PACELINE_URL=$url"
    echo "  export PACELINE_TOKEN=\$(gcloud secrets versions access latest" \
        "--secret=$token_secret --project=$project)"
    local group account
    while read -r group account; do
        say "Workers of $group run as $(email "$account"), with a token from:"
        echo "  paceline token create $group --role submitter --group $group"
    done <"$scratch/groups"
}

read_options "--dry-run --demo-api --existing-database" \
    "--project --region --config --include --env --group --cron --db-tier --db-connections \
    --max-instances --instance-class --wait" "$@"
expect_region
begin

step "Checking; nothing changes yet"
stage_uploads
survey_project
check_app_engine
name_version
check_secrets
plan_database

trap 'stopped $?' EXIT
step "APIs and service accounts"
enable_apis
create_accounts
create_pubsub_agent
create_app
step "Pub/Sub"
create_topics
step "Secrets"
store_secrets
step "Database"
create_database
deploy_public_services

# Each part works with the old version of the parts after it, so jobs flow throughout.
step "Schema"
migrate_schema
step "Function"
deploy_function
step "Cron service"
deploy_cron_service
step "Checking the deployment"
check_deployment
delete_old_versions
finish

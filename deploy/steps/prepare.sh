# shellcheck shell=bash disable=SC2034,SC2154
# Staging the uploads, and finding out what the project already has.

stage_uploads() {
    [[ -n $config || ! -e paceline.toml ]] || config=paceline.toml
    if [[ -z $config ]]; then
        say "There is no paceline.toml here, so this deploys the demo."
        demo_api=true
    fi
    ! $demo_api || stage_options+=(--demo-api)
    helper stage "$scratch" --config="$config" --account="$(email paceline-service)" \
        --database-secret="$database_secret" --token-secret="$token_secret" \
        ${stage_options[@]+"${stage_options[@]}"}
    helper merge_cron "$other_cron" "$root/cron.yaml" >"$scratch/cron.yaml"
}

survey_project() {
    project_number=$(cloud projects describe "$project" --format='value(projectNumber)')
    project_number=${project_number:-PROJECT_NUMBER}
    enabled_apis=$(cloud services list --enabled --format='value(config.name)')
    secrets='' versions='' serving='' tier=''
    if $dry_run || has "$enabled_apis" secretmanager.googleapis.com; then
        secrets=$(names secrets list)
    fi
    if $dry_run || has "$enabled_apis" sqladmin.googleapis.com; then
        tier=$(our_instance settings.tier)
    fi
    # If this fails for another reason than a missing app, `app create` stops the run.
    app=$(cloud app describe --format='value(id)' 2>/dev/null) || app=''
    [[ -z $app ]] || versions=$(app_versions)
    [[ -z $app ]] || serving=$(serving_versions)
}

enable_apis() {
    local api apis=()
    for api in appengine artifactregistry cloudbuild cloudresourcemanager cloudscheduler iam \
        logging pubsub run secretmanager sqladmin storage workloadidentity; do
        has "$enabled_apis" "$api.googleapis.com" || apis+=("$api.googleapis.com")
    done
    ((${#apis[@]} == 0)) || cloud services enable "${apis[@]}"
}

stopped() {
    rm -rf "$scratch"
    (($1 == 0)) || echo "The deploy stopped. What was running still is. Fix the cause above," \
        "and run the same command again." >&2
}

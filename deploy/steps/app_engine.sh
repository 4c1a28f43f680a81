# shellcheck shell=bash disable=SC2034,SC2154
# App Engine: the cron service, its schedule, and the services that come with it.

check_app_engine() {
    refuse_to_replace "$service"
    ! $demo_api || refuse_to_replace "$demo_service"
    check_other_cron "$versions"
    check_region
    local running
    running=$(starting "$service/" "$serving")
    [[ -n $config || -z $running || $running == *-demo* ]] ||
        die "there is no paceline.toml here, and the demo would replace the one that is" \
            "deployed. Run this from its folder, or pass --config"
}

check_region() {
    # App Engine names its two oldest regions without the digit.
    app_region=$region
    [[ $region != us-central1 && $region != europe-west1 ]] || app_region=${region%1}
    [[ -z $app ]] || return 0
    local regions
    regions=$(cloud app regions list --format='value(region)')
    $dry_run || has "$regions" "$app_region" ||
        die "App Engine is not in $region. It is in: $(xargs <<<"$regions")"
}

# A version's own address starts VERSION-dot-SERVICE-dot-PROJECT, and DNS allows that 63 characters.
# With the longest project id, 15 are left for the version.
name_version() {
    local stem=paceline-
    [[ -n $config ]] || stem+=demo
    while :; do
        version=$stem$(random_text)
        version=${version:0:15}
        [[ $versions == *"/$version"* ]] || break
    done
}

refuse_to_replace() {
    [[ $(starting "$1/" "$versions") == "$(starting "$1/paceline-" "$versions")" ]] ||
        die "the project already has an App Engine service named $1 that this script did not" \
            "deploy, and it will not be overwritten"
}

create_app() {
    local default_account account
    [[ -n $app ]] || cloud app create --region="$app_region"

    # App Engine has no setting for a build account, and in new projects no account may build.
    default_account=$(cloud app describe --format='value(serviceAccount)')
    for account in "${default_account:-$project@appspot.gserviceaccount.com}" \
        "$(email paceline-service)" "$(email paceline-public)"; do
        grant_on_project "$account" logging.logWriter
        grant_on_project "$account" artifactregistry.createOnPushWriter
        grant "$account" storage.admin \
            storage buckets add-iam-policy-binding "gs://staging.$project.appspot.com"
    done
}

deploy_public_services() {
    local account url
    account=--service-account=$(email paceline-public)
    if [[ -z $(starting default/ "$versions") ]]; then
        step "A placeholder, since App Engine's first service has to be 'default'"
        app_deploy default --promote "$account"
    fi
    if $demo_api; then
        step "Demo API"
        app_deploy "$demo_service" --promote "$account"
        url=$(service_url "$demo_service")
        helper demo_target "$url" "$scratch"/{schema-check,function,"$service"}/paceline.toml
    fi
}

# `app deploy` succeeds without ever starting the code. So the new version is asked at its own
# address first, and gets traffic only if it answers.
deploy_cron_service() {
    app_deploy "$service" --no-promote
    ask_service started "$version" ||
        die "the cron service's new version does not work, so traffic was not moved to it." \
            "Its log: $(log_command)"
    cloud app services set-traffic "$service" --splits="$version=1"
    cloud app deploy "$scratch/cron.yaml"
}

# The new version sends the probe, so only its own dispatcher can pass it. One that fails must not
# keep the traffic, or the next run would take it for the last good version.
check_deployment() {
    ask_service ready "$version" && return
    local previous
    previous=$(starting "$service/" "$serving" | tail -n 1)
    if [[ -n $previous ]]; then
        say "Giving the traffic back to the previous cron service, ${previous#*/}."
        cloud app services set-traffic "$service" --splits="${previous#*/}=1"
    fi
    say "The new cron service's log: $(log_command)"
    die "everything is uploaded, but the deployment does not work, for the reason above"
}

# Runs only once the new version is known to work. The one that had the traffic stays, to finish its
# cron request and for a rollback.
delete_old_versions() {
    local old
    for old in $(starting "$service/paceline-" "$versions") \
        $(starting "$demo_service/paceline-" "$versions"); do
        has "$serving" "$old" || cloud app versions delete "${old#*/}" --service="${old%/*}"
    done
}

log_command() {
    echo "gcloud app logs read --service=$service --version=$version --project=$project"
}

# app_deploy SERVICE FLAG...
app_deploy() { cloud app deploy "$scratch/$1/app.yaml" --version="$version" "${@:2}"; }

#!/usr/bin/env bash
# Compares a deployment with what deploy.sh sets up. It only reads.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/deploy/steps/accounts.sh"
source "$root/deploy/steps/pubsub.sh"
source "$root/deploy/steps/function.sh"

usage() {
    cat <<'END'
Usage: deploy/doctor.sh --project ID --region REGION

Checks the topics, subscriptions, grants, cron and health, and changes nothing. Names each fault
and the command that mends it. Exits 1 if it found any.
END
}

faults=0 patience_s=0

option() {
    case $1 in
    --project) project=$2 ;;
    --region) region=$2 ;;
    esac
}

# fault TEXT [GCLOUD_ARGUMENT...]: prints the command, and does not run it.
fault() {
    faults=$((faults + 1))
    echo "wrong: $1. To mend it:"
    if (($# > 1)); then
        dry_run=true cloud "${@:2}"
    else
        echo "$root/deploy/deploy.sh --project $project --region $region # and your usual options"
    fi
}

# The next two replace the deploy's functions of the same names. So running its steps checks
# whatever they would set up, and there is no second list to keep in step.

grant() {
    local read=() word policy
    for word in "${@:3}"; do
        [[ $word == --condition=* ]] || read+=("${word/add-iam-policy-binding/get-iam-policy}")
    done
    if ! policy=$(cloud "${read[@]}" --flatten='bindings[].members' \
        --format='value[separator=" "](bindings.role,bindings.members)'); then
        fault "cannot tell whether $1 has $2"
    elif ! has "$policy" "roles/$2 serviceAccount:$1"; then
        fault "$1 lacks $2" "${@:3}" --member="serviceAccount:$1" --role="roles/$2"
    fi
}

create_topic() {
    local found differences
    if ! has "$topics" "$1" || ! has "$subscriptions" "$1"; then
        fault "the topic or the subscription $1 is missing"
        return
    fi
    found=$(cloud pubsub subscriptions describe "$1" --format=json)
    differences=$(helper subscription "${@:2}" <<<"$found")
    if [[ $found == *_deleted-topic_* || $found == *'"detached": true'* ]]; then
        fault "$1 gets no messages, since it was cut off from its topic. Deploy again afterwards" \
            pubsub subscriptions delete "$1"
    elif [[ $found == *'"pushEndpoint"'* && $* != *--push-endpoint* ]]; then
        fault "$1 pushes its messages, and the dispatcher has to pull them" \
            pubsub subscriptions modify-push-config "$1" --push-endpoint=
    elif [[ -n $differences ]]; then
        fault "the subscription $1 has $differences" \
            pubsub subscriptions update "$@" --expiration-period=never
    fi
}

check_function() {
    local running
    running=$(run_services)
    if has "$running" "$function"; then let_pubsub_invoke; else fault "$function is missing"; fi
}

check_secrets_and_database() {
    local account
    for account in "$(email paceline-function)" "$(email paceline-service)"; do
        may_read "$account" "$database_secret"
        [[ -z $cloud_sql_state ]] || grant_on_project "$account" cloudsql.client
    done
    may_read "$(email paceline-service)" "$token_secret"
    [[ ${cloud_sql_state:-ALWAYS} == ALWAYS ]] ||
        fault "the database is stopped" sql instances patch "$instance" --activation-policy=always
}

# gcloud has no command that lists App Engine's cron entries, so they are judged by their effect.
check_service() {
    if ! ask_service started; then
        fault "the cron service does not work, for the reason above"
    elif ! ask_service dispatching; then
        fault "cron.yaml lacks Paceline's entries, or a firewall refuses cron's address, 0.1.0.2"
    elif ! ask_service healthy; then
        fault "the service reports the fault above. Mend any others first"
    fi
}

read_options "" "--project --region" "$@"
expect_region
begin
refuse_other_region

project_number=$(cloud projects describe "$project" --format='value(projectNumber)')
cloud_sql_state=$(our_instance settings.activationPolicy)
: >"$scratch/groups" # Only the config says which there should be.
grant_agent_role
create_topics
check_function
check_secrets_and_database
check_service
((faults)) || say "Nothing is wrong."
exit $((faults > 0))

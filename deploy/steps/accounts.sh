# shellcheck shell=bash disable=SC2154
# Service accounts. Each is granted its rights beside the thing that they are for.

create_accounts() {
    accounts=$(cloud iam service-accounts list --format='value(email)')
    create_account paceline-function "Paceline's function"
    create_account paceline-service "Paceline's cron service"
    create_account paceline-push "Pub/Sub, when it calls Paceline's function"
    create_account paceline-build "Builds Paceline's function"
    create_account paceline-public "Paceline's demo API and placeholder service"
    grant_on_project "$(email paceline-build)" run.builder
}

# Google makes Pub/Sub's own account some time after the API is first used, and refuses grants to
# it until then. One that is made on request does not get its usual role by itself.
create_pubsub_agent() {
    project=$project_number cloud workload-identity service-agents generate \
        --service=pubsub.googleapis.com --location=global >/dev/null
    grant_agent_role
}

grant_agent_role() { grant_on_project "$(pubsub_agent)" pubsub.serviceAgent; }

pubsub_agent() { echo "service-$project_number@gcp-sa-pubsub.iam.gserviceaccount.com"; }

create_account() {
    has "$accounts" "$(email "$1")" || cloud iam service-accounts create "$1" --display-name="$2"
}

# grant EMAIL ROLE COMMAND...
grant() {
    local wait_s command=("${@:3}" --member="serviceAccount:$1" --role="roles/$2")
    # IAM can take a minute to hear of a new account.
    for wait_s in 5 10 20 40; do
        cloud "${command[@]}" >/dev/null && return
        say "Trying that again in $wait_s s."
        sleep "$wait_s"
    done
    cloud "${command[@]}" >/dev/null
}

# may_read EMAIL SECRET
may_read() { grant "$1" secretmanager.secretAccessor secrets add-iam-policy-binding "$2"; }

# grant_on_project EMAIL ROLE [CONDITION]
grant_on_project() {
    grant "$1" "$2" projects add-iam-policy-binding "$project" --condition="${3:-None}"
}

# shellcheck shell=bash disable=SC2034
# Names and helpers that the scripts share. They keep to bash 3.2, which macOS ships, and their
# variables are lower case so that none overwrites a secret in the environment.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# As in paceline/broker/topology.py. Each topic has one subscription, of the same name.
jobs=paceline-jobs
wake_ups=paceline-wake-ups
task_queue=paceline-task-queue
dead_letters=paceline-dead-letters
function_timeout_s=540

function=paceline-function
schema_check=paceline-schema-check
service=paceline
demo_service=third-party-service
instance=paceline-store
database_secret=paceline-database-url
token_secret=paceline-token
label=created_by=paceline_deploy # Teardown deletes by this.

project='' region='' other_cron='' dry_run=false patience_s=300
exec 3>&1

say() { printf '# %s\n' "$*"; }
step() { printf '\n# == %s\n' "$*"; }

die() {
    printf 'Error: %s\n' "$*" >&2
    exit 2
}

# has LINES LINE
has() { grep -qxF -- "$2" <<<"$1"; }

# starting PREFIX LINES: the lines that start so.
starting() { awk -v prefix="$1" 'index($0, prefix) == 1' <<<"$2"; }

email() { echo "$1@$project.iam.gserviceaccount.com"; }

helper() { PYTHONPATH=$root python3 -B -P -m "deploy.$1" "${@:2}"; }

# read_options "FLAGS" "OPTIONS" ARGUMENT...: calls `option NAME VALUE` for each argument.
read_options() {
    local flags=" $1 " options=" $2 "
    shift 2
    while (($#)); do
        if [[ $1 == -h || $1 == --help ]]; then
            usage
            exit
        elif [[ $flags == *" $1 "* ]]; then
            option "$1" true
        elif [[ $options != *" ${1%%=*} "* ]]; then
            die "unknown option ${1%%=*}; see --help"
        elif [[ $1 == *=* ]]; then
            option "${1%%=*}" "${1#*=}"
        else
            [[ ${2:---} != --* ]] || die "$1 needs a value"
            option "$1" "$2"
            shift
        fi
        shift
    done
}

# expect OPTION VALUE PATTERN DESCRIPTION
expect() { [[ $2 =~ ^($3)$ ]] || die "$1 needs to be $4; it is '$2'"; }

expect_region() {
    expect --region "$region" '[a-z]+-[a-z]+[0-9]+' "a region such as us-central1"
}

begin() {
    expect --project "$project" '[a-z][a-z0-9-]{4,28}[a-z0-9]' "a project's id"
    python3 -c 'import tomllib' 2>/dev/null || die "python3 needs to be 3.11 or later"
    $dry_run || command -v gcloud >/dev/null || die "gcloud is not installed"
    scratch=$(mktemp -d "${TMPDIR:-/tmp}/paceline.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
}

# Every gcloud command goes through here. A dry run prints it, and so finds nothing in the project.
cloud() {
    set -- "$@" --project="$project" --quiet
    if ! $dry_run; then
        gcloud "$@" 3>&-
        return
    fi
    local line=gcloud word plain='^[A-Za-z0-9_./:=,@%+-]+$' quote="'\\''"
    for word; do
        if [[ $word =~ $plain ]]; then
            line+=" $word"
        elif [[ $word == --*=* ]]; then
            word=${word//\'/$quote}
            line+=" ${word%%=*}='${word#*=}'"
        else
            line+=" '${word//\'/$quote}'"
        fi
    done
    echo "$line" >&3
}

# cloud_with TEXT ARGUMENT...: TEXT goes to standard input, where `ps` cannot show it.
cloud_with() {
    if $dry_run; then cloud "${@:2}"; else printf '%s' "$1" | cloud "${@:2}"; fi
}

# What exists is read from lists. A failed `describe` could mean "missing" or "try again", and
# mistaking one for the other would replace a password.
names() { cloud "$@" --format='value(name.basename())'; }

# our_instance FIELD: nothing, if there is no such Cloud SQL instance.
our_instance() {
    cloud sql instances list --format="value(name,$1)" |
        awk -v name="$instance" '$1 == name { print $2 }'
}

run_services() { cloud run services list --region="$region" --format='value(metadata.name)'; }

# A wrong --region makes a sound deployment look broken or gone. Its push endpoint names the region.
refuse_other_region() {
    local found endpoint="$function-[0-9]+\.([a-z0-9-]+)\.run\.app"
    found=$(run_services)
    ! has "$found" "$function" || return 0
    found=$(names pubsub subscriptions list)
    has "$found" "$jobs" || return 0
    found=$(cloud pubsub subscriptions describe "$jobs" --format=json)
    [[ ! $found =~ $endpoint || ${BASH_REMATCH[1]} == "$region" ]] ||
        die "the deployment is in ${BASH_REMATCH[1]}, not $region"
}

read_secret() { cloud secrets versions access latest --secret="$1"; }

# service_url SERVICE [VERSION]
service_url() {
    local url
    url=$(cloud app browse --service="$1" ${2:+"--version=$2"} --no-launch-browser \
        --format='value(url)') || return
    echo "${url:-https://$1-dot-$project.REGION_ID.r.appspot.com}"
}

# Lines of "SERVICE/VERSION". Paceline's versions start with "paceline-".
version_format='value[separator="/"](service,id)'
app_versions() { cloud app versions list --format="$version_format"; }
serving_versions() { cloud app versions list --hide-no-traffic --format="$version_format"; }

# Deploying a cron.yaml deletes the jobs that it omits.
check_other_cron() {
    local others
    others=$(awk -F/ 'NF && $2 !~ /^paceline-/ { print $1 }' <<<"$1" | sort -u | xargs)
    [[ -z $others || -n $other_cron ]] ||
        die "this project has other App Engine services ($others), and a cron.yaml replaces all" \
            "of a project's cron jobs. Pass theirs with --cron FILE; if they have none, a file" \
            "that says only 'cron:'"
}

# ask_service QUESTION [VERSION]: see ask_service.py. By default it asks the version with traffic.
ask_service() {
    local url token
    url=$(service_url "$service" "${2:-}") && token=$(read_secret "$token_secret") || return
    $dry_run || PACELINE_URL=$url PACELINE_TOKEN=$token helper ask_service "$patience_s" "$1"
}

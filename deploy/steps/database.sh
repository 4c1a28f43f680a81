# shellcheck shell=bash disable=SC2034,SC2154
# PostgreSQL. The stored URL says which database a deployment uses, so a later run cannot switch
# to an empty one by leaving out an option.

pool_size=4 # As in paceline/store/database.py.
# Five are the superuser's reserve and Cloud SQL's own agents. One more pool serves the schema check,
# and after it an instance that Cloud Run may briefly run above its maximum.
spare_connections=$((5 + pool_size))

plan_database() {
    database_url=''
    if is_stored "$database_secret"; then database_url=$(read_secret "$database_secret"); fi
    local ours=$project:$region:$instance
    if $existing_database; then
        local given=${PACELINE_DATABASE_URL:-}
        [[ $given == postgres*://* ]] ||
            die "--existing-database needs PACELINE_DATABASE_URL to be postgresql://…"
        database_url=$given
    fi

    cloud_sql=$ours
    if [[ -n $database_url ]]; then
        local socket='/cloudsql/([a-z0-9:.-]+)' decoded=${database_url//%2[Ff]//}
        cloud_sql=''
        if [[ ${decoded//%3[Aa]/:} =~ $socket ]]; then cloud_sql=${BASH_REMATCH[1]}; fi
    fi
    if [[ $cloud_sql == "$project":*:"$instance" && $cloud_sql != "$ours" ]]; then
        die "this deployment's database is $cloud_sql, which is not in --region $region"
    elif [[ $cloud_sql != "$ours" ]]; then
        tier=''
    elif [[ -n $tier && $tier != "${db_tier:-$tier}" ]]; then
        die "the database is a $tier. Resizing restarts it, so do that first:" \
            "gcloud sql instances patch $instance --tier=$db_tier --project=$project"
    elif [[ -z $tier && -n $database_url ]]; then
        die "$database_secret names the instance $cloud_sql, which does not exist." \
            "Restore it, or delete the secret to start with an empty store"
    fi
    if [[ -n $database_url ]]; then fit_instances "$tier"; else
        fit_instances "${tier:-${db_tier:-db-f1-micro}}"
    fi
}

fit_instances() {
    case $1 in
    '' | db-f1-micro) : "${db_connections:=25}" ;;
    db-g1-small) : "${db_connections:=50}" ;;
    *) : "${db_connections:=100}" ;;
    esac
    # In an upgrade, the old instances keep their pools while the new ones open theirs.
    # One instance is the cron service's.
    local most=$(((db_connections - spare_connections) / (2 * pool_size) - 1))
    : "${max_instances:=$((most > 4 ? 4 : most > 1 ? most : 1))}"
    ((max_instances <= most)) ||
        die "--max-instances $max_instances needs" \
            "$(((max_instances + 1) * 2 * pool_size + spare_connections)) connections, and the" \
            "database allows $db_connections; see --db-tier and --db-connections"
}

create_database() {
    if [[ -n $cloud_sql ]]; then
        grant_on_project "$(email paceline-function)" cloudsql.client
        grant_on_project "$(email paceline-service)" cloudsql.client
    fi
    if [[ -n $database_url ]]; then
        put_secret "$database_secret" "$database_url"
        return
    fi

    # It has a public address, which the /cloudsql socket needs, and no network may use it.
    [[ -n $tier ]] || cloud sql instances create "$instance" --region="$region" \
        --database-version=POSTGRES_17 --edition=enterprise --tier="${db_tier:-db-f1-micro}" \
        --server-ca-mode=GOOGLE_MANAGED_INTERNAL_CA --connector-enforcement=REQUIRED \
        --storage-auto-increase --backup-start-time=03:00 --deletion-protection
    local databases users password verb=create
    databases=$(names sql databases list --instance="$instance")
    has "$databases" paceline || cloud sql databases create paceline --instance="$instance"

    # The URL is stored last, so until then nothing depends on the password.
    users=$(names sql users list --instance="$instance")
    ! has "$users" paceline || verb=set-password
    password=$(random_text)
    cloud_with "--password: '$password'" \
        sql users "$verb" paceline --instance="$instance" --flags-file=-
    add_version "$database_secret" \
        "postgresql://paceline:$password@/paceline?host=/cloudsql/$cloud_sql"
}

# shellcheck shell=bash disable=SC2154
# The function, on Cloud Run.

# One invocation works a shift, with its calls on threads of its own. The rest hand it their
# lanes and return, so a few dozen are enough.
concurrency=40

# The check migrates as it starts, and `run deploy` fails unless it does start. It is built and
# run like the function, so a bad config, a broken task or a missing right fails here too.
migrate_schema() {
    run_deploy "$schema_check" "$scratch/schema-check" --function=ready --max-instances=1
    cloud run services delete "$schema_check" --region="$region"
}

deploy_function() {
    run_deploy "$function" "$scratch/function" --function=deliver \
        --max-instances="$max_instances"
    let_pubsub_invoke
    # After a rollback by hand, new revisions would get no traffic.
    cloud run services update-traffic "$function" --region="$region" --to-latest >/dev/null
}

let_pubsub_invoke() {
    grant "$(email paceline-push)" run.invoker \
        run services add-iam-policy-binding "$function" --region="$region"
}

# run_deploy NAME FOLDER FLAG...
run_deploy() {
    local runtime from_secrets env=GOOGLE_CLOUD_PROJECT=$project,THREADS=$concurrency
    env+=",PACELINE_DATABASE_URL=\${secret:$database_secret}"
    runtime=$(awk '$1 == "runtime:" { print $2 }' "$root/app.yaml")
    from_secrets=$(<"$scratch/function-env")
    local with_secrets=--clear-secrets with_sql=--clear-cloudsql-instances
    [[ -z $from_secrets ]] || with_secrets=--set-secrets=$from_secrets
    [[ -z $cloud_sql ]] || with_sql=--set-cloudsql-instances=$cloud_sql

    cloud run deploy "$1" --source="$2" "${@:3}" --region="$region" --base-image="$runtime" \
        --build-service-account="projects/$project/serviceAccounts/$(email paceline-build)" \
        --service-account="$(email paceline-function)" \
        --no-allow-unauthenticated --ingress=internal \
        --cpu=1 --memory=1Gi --concurrency="$concurrency" --timeout="$function_timeout_s" \
        --set-env-vars="$env" "$with_secrets" "$with_sql" --labels="$label"
}

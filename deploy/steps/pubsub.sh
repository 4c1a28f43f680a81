# shellcheck shell=bash disable=SC2154
# Topics and subscriptions. A topic drops messages until it has a subscription, so nobody is
# allowed to publish before then.

create_topics() {
    topics=$(names pubsub topics list)
    subscriptions=$(names pubsub subscriptions list)
    local agent keep=--message-retention-duration=31d
    agent=$(pubsub_agent)

    # No dead-letter policy on these two: they hold everything while the store is down.
    create_topic "$task_queue" "$keep" --ack-deadline=30
    create_topic "$dead_letters" "$keep" --ack-deadline=30

    # A function's address is known before it is deployed. The subscription is ours and not
    # Eventarc's, so it keeps its messages if the function is deleted.
    grant "$agent" iam.serviceAccountTokenCreator \
        iam service-accounts add-iam-policy-binding "$(email paceline-push)"
    local push=(
        --ack-deadline=600 --push-endpoint="https://$function-$project_number.$region.run.app/"
        --push-auth-service-account="$(email paceline-push)"
        --min-retry-delay=10s --max-retry-delay=60s
        --dead-letter-topic="$dead_letters" --max-delivery-attempts=5
    )
    create_topic "$jobs" "$keep" "${push[@]}"
    # The dispatcher repeats a wake-up until it is answered, so an old one is worth nothing.
    create_topic "$wake_ups" --message-retention-duration=10m "${push[@]}"
    may_publish "$agent" "$dead_letters"
    may_pull "$agent" "$jobs" "$wake_ups"

    may_publish "$(email paceline-function)" "$task_queue" "$jobs" # Tasks may submit jobs.
    may_publish "$(email paceline-service)" "$task_queue" "$jobs" "$wake_ups"
    may_pull "$(email paceline-service)" "$task_queue" "$dead_letters"

    local group account
    while read -r -u 4 group account; do
        # These messages only say that work is waiting, and the dispatcher repeats them.
        create_topic "paceline-group-$group" --message-retention-duration=10m --ack-deadline=10
        create_account "$account" "Paceline's workers of one group"
        may_publish "$(email paceline-service)" "paceline-group-$group"
        may_pull "$(email "$account")" "paceline-group-$group"
    done 4<"$scratch/groups"
}

# create_topic NAME SUBSCRIPTION_FLAG...
create_topic() {
    has "$topics" "$1" || cloud pubsub topics create "$1" --labels="$label"
    if has "$subscriptions" "$1"; then
        cloud pubsub subscriptions update "$@" --expiration-period=never >/dev/null
    else
        cloud pubsub subscriptions create "$@" --expiration-period=never --topic="$1" \
            --labels="$label"
    fi
}

may_publish() {
    local topic
    for topic in "${@:2}"; do
        grant "$1" pubsub.publisher pubsub topics add-iam-policy-binding "$topic"
    done
}

may_pull() {
    local name
    for name in "${@:2}"; do
        grant "$1" pubsub.subscriber pubsub subscriptions add-iam-policy-binding "$name"
    done
}

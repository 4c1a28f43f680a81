# shellcheck shell=bash disable=SC2154
# Secret Manager. $scratch/secrets has a line of "SECRET [VARIABLE]" for each that the function
# needs, and $scratch/secret-prefixes one for each family that a job's key chooses from.
# $scratch/refresh-tokens names those of either kind that the function itself keeps up to date.

check_secrets() {
    local secret variable missing=''
    while read -r -u 4 secret variable; do
        [[ -n $variable && -n ${!variable:-} ]] || is_stored "$secret" ||
            missing+=$'\n'"  ${variable:+set $variable in the environment, or }store $secret"
    done 4<"$scratch/secrets"
    if [[ -n $missing ]] && $dry_run; then
        echo "A real run stops here unless you${missing}" >&2
    elif [[ -n $missing ]]; then
        die "the function needs secrets that Secret Manager does not have:$missing"
    fi
}

store_secrets() {
    local secret variable prefix function_account
    function_account=$(email paceline-function)
    share_secret "$database_secret" "$function_account" "$(email paceline-service)"
    share_secret "$token_secret" "$(email paceline-service)"
    is_stored "$token_secret" || add_version "$token_secret" "$(random_text)"

    while read -r -u 4 secret variable; do
        share_secret "$secret" "$function_account"
        if is_refresh_token "$secret"; then
            grant "$function_account" secretmanager.secretVersionManager \
                secrets add-iam-policy-binding "$secret"
            if is_stored "$secret"; then
                say "Keeping the refresh token in $secret, since any other copy may be spent."
                continue
            fi
        fi
        [[ -z $variable || -z ${!variable:-} ]] || put_secret "$secret" "${!variable}"
    done 4<"$scratch/secrets"

    # A grant by prefix covers the tenants that are added later.
    while read -r -u 4 prefix; do
        local name=projects/$project_number/secrets/$prefix
        local family="title=paceline $prefix,expression=resource.name.startsWith(\"$name\")"
        grant_on_project "$function_account" secretmanager.secretAccessor "$family"
        ! is_refresh_token "$prefix" ||
            grant_on_project "$function_account" secretmanager.secretVersionManager "$family"
    done 4<"$scratch/secret-prefixes"
}

is_refresh_token() { has "$(<"$scratch/refresh-tokens")" "$1"; }

# share_secret SECRET EMAIL...
share_secret() {
    has "$secrets" "$1" ||
        cloud secrets create "$1" --replication-policy=automatic --labels="$label"
    local account
    for account in "${@:2}"; do may_read "$account" "$1"; done
}

is_stored() {
    has "$secrets" "$1" || return 1
    local enabled
    enabled=$(names secrets versions list "$1" --filter=state:ENABLED) || exit
    [[ -n $enabled ]]
}

# put_secret SECRET VALUE
put_secret() {
    local stored=''
    if is_stored "$1"; then stored=$(read_secret "$1"); fi
    [[ $stored == "${2%$'\n'}" ]] || add_version "$1" "$2"
}

add_version() {
    say "Storing a new value in $1."
    cloud_with "$2" secrets versions add "$1" --data-file=-
}

random_text() { python3 -c 'import secrets; print(secrets.token_hex(32))'; }

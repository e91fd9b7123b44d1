#!/bin/sh
# Keeps the keys of docker-compose.yml in a volume. A value from .env replaces the kept one, and one that is missing is generated.
set -eu
keys=$1 postgres_data=$2

# keep FILE VALUE
keep() {
  printf '%s\n' "$2" >"$keys/$1.new"
  chmod 644 "$keys/$1.new" # the containers run as different users, and only they mount the volume
  sync "$keys/$1.new"
  mv "$keys/$1.new" "$keys/$1"
}

# settle FILE GIVEN GENERATED
settle() {
  if [ -n "$2" ]; then
    # The kept one may be the only copy of a key that the database needs.
    if [ -s "$keys/$1" ] && [ "$(cat "$keys/$1")" != "$2" ]; then cat "$keys/$1" >>"$keys/$1.replaced"; fi
    keep "$1" "$2"
  elif [ ! -s "$keys/$1" ]; then
    keep "$1" "$3"
  fi
}

random_hex() { head -c 24 /dev/urandom | od -An -v -tx1 | tr -d ' \n'; }

# New keys would not open a database that is already there.
if [ -e "$postgres_data/PG_VERSION" ]; then
  missing=
  [ -s "$keys/postgres-password" ] || [ -n "${POSTGRES_PASSWORD:-}" ] || missing=" POSTGRES_PASSWORD"
  [ -s "$keys/encryption.key" ] || [ -n "${RECAPITO_ENCRYPTION_KEY:-}${RECAPITO_DECRYPTION_KEYS:-}" ] || missing="$missing RECAPITO_ENCRYPTION_KEY"
  if [ -n "$missing" ]; then
    echo "There is a database, but its keys are not in the volume. Nothing was changed. Missing from .env:$missing." >&2
    echo "If it ran on the built-in keys of the first release, follow \"Docker Compose\" in CHANGELOG.md." >&2
    exit 1
  fi
fi

settle admin.key "${RECAPITO_ADMIN_KEY:-}" "mc_admin_$(random_hex)"
settle encryption.key "${RECAPITO_ENCRYPTION_KEY:-}" "$(head -c 32 /dev/urandom | base64)"
settle postgres-password "${POSTGRES_PASSWORD:-}" "$(random_hex)"
escaped_password=$(tr -d '\n' <"$keys/postgres-password" | od -An -v -tx1 | tr -d '\n' | tr -s ' ' '%')
keep database-url "postgres://recapito:$escaped_password@postgres/recapito?sslmode=disable"
sync "$keys"

"""Upgrades a deployment while jobs flow: python -m benchmarks.upgrade OLD_CHECKOUT

OLD_CHECKOUT holds an earlier release, with its own .venv. Its function, cron service and worker run
on one PostgreSQL store and one Pub/Sub emulator. This checkout's start beside them, in the order of
deploy.sh, and then the old ones are stopped. The API's log is the judge.
"""

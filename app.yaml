# The cron service. deploy/deploy.sh adds the service account and the names of its secrets when it
# stages this file, and gives the function the same runtime.
runtime: python313
service: paceline

# A cron request is always running, and App Engine's free hours cover exactly one F1.
instance_class: F1

# A cron request loops for 70 s and overlaps the next, so gunicorn needs threads and no timeout.
# Its control socket would go in the home folder, and only /tmp is writable. A list of jobs by id
# can pass its limit on a request line, and App Engine has a limit of its own.
entrypoint: gunicorn --bind :$PORT --workers 1 --threads 32 --timeout 0 --no-control-socket --limit-request-line 0 cron_service.main:app

automatic_scaling:
  max_instances: 1 # deploy/steps/database.sh counts on this for the connection limit.
  max_concurrent_requests: 32

handlers:
  - url: /.*
    script: auto
    secure: always

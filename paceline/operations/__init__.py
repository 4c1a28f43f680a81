"""What can be done to a Paceline, written once for the CLI, `Client`, REST and the dashboard.

An operation is a function of a LocalBackend. Called with an HttpBackend instead, it runs on that
service, which offers every operation as a route.
"""

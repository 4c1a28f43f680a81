"""The dashboard: pages rendered from the same operations that the REST API offers."""

from flask import Blueprint

from cron_service.auth import Authenticator
from cron_service.dashboard import formats, jobs, lanes, runs, schedules, session, workers


def blueprint(authenticator: Authenticator) -> Blueprint:
    routes = Blueprint("dashboard", __name__, template_folder="templates", static_folder="static")
    for name, function in formats.FILTERS.items():
        routes.add_app_template_filter(function, name)
    routes.add_app_template_global(session.csrf_token)
    routes.add_app_template_global(formats.link)
    session.add_routes(routes, authenticator)
    for module in (lanes, jobs, runs, schedules, workers):
        routes.register_blueprint(module.routes)
    return routes

"""`python -m benchmarks.slow_moto PORT SECONDS`: moto, with each call as slow as a real cloud's."""

import logging
import sys
import time

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

port, seconds = int(sys.argv[1]), float(sys.argv[2])
moto = DomainDispatcherApplication(create_backend_app)


def slowly(environ, start_response):
    time.sleep(seconds)
    return moto(environ, start_response)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
run_simple("127.0.0.1", port, slowly, threaded=True)

"""Fill Numba's cache with all that the roles run for the default method, so that a new container starts warm."""

from anytimerec.builder.rehearsal import rehearse
from anytimerec.server.warm_up import warm_up

warm_up()
rehearse()

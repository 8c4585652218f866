"""The slow part of starting the ingest role, for the process that `running.py` forks from."""

import gc

import pytest  # noqa: F401 (a child imports the main module again)

from anytimerec.ingest import consumer

consumer.warm_up()
gc.freeze()

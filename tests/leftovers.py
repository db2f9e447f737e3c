"""What a loader may have left running in this process."""

import multiprocessing
import threading


def rowfeed_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("rowfeed")]


def running():
    return rowfeed_threads() + multiprocessing.active_children()

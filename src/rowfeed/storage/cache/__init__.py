"""The cache folder, where all that rowfeed derives from a user's files is kept.

    <cache folder>/entries-v2/<kind>-<files' locations>-<their versions>-<key>/   (all hashed)

An entry is built as a draft, and renamed when it is whole. Its manifest lists the size and time of each of
its files, so one that was cut or overwritten is noticed.
"""

from rowfeed.storage.cache.building import DamagedEntry, Draft, cached, check_room, found, hashed
from rowfeed.storage.cache.contents import Entry, entries
from rowfeed.storage.cache.eviction import clear
from rowfeed.storage.cache.folder import cache_folder

__all__ = [
    "DamagedEntry",
    "Draft",
    "Entry",
    "cache_folder",
    "cached",
    "check_room",
    "clear",
    "entries",
    "found",
    "hashed",
]

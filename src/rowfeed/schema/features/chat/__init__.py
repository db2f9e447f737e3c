"""Chats: from a row's columns to messages, from those to a template's text, and from that to labelled ids."""

from rowfeed.schema.features.chat.feature import Chat, Preferences

__all__ = ["Chat", "Preferences"]

"""How large a member of an archive may be."""

MAX_MEMBER_BYTES = 512 << 20

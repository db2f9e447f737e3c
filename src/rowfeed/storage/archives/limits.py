"""How large a member of an archive may be."""

MAX_MEMBER_BYTES = 512 << 20
MAX_HELD_BYTES = 256 << 20  # of the compressed tables and arrays that a process keeps inflated

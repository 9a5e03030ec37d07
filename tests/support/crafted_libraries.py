"""Libraries that no linker would write."""

import struct

DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RUNPATH, DT_VERDEF = 1, 4, 5, 6, 29, 0x6FFFFFFC
DT_RELA, DT_RELASZ = 7, 8
HEADERS = 64 + 2 * 56


def elf(tables=None, tags=(), sections=None, section_count=None):
    """`tables` maps a dynamic tag to the bytes that it points at, and `sections` a name to its."""
    body, entries = bytearray(), list(tags)

    def place(data):
        body.extend(data)
        return HEADERS + len(body) - len(data), len(data)

    for tag, data in {DT_STRTAB: b"\0x\0", **(tables or {})}.items():
        entries.append((tag, place(data)[0]))
    dynamic = place(b"".join(struct.pack("<qQ", *entry) for entry in [*entries, (0, 0)]))
    names, rows = b"\0", []
    for name, data in (sections or {}).items():
        rows.append((len(names), *place(data)))
        names += name.encode() + b"\0"
    count = section_count or len(rows) + 2
    rows = [(0, 0, count), (0, *place(names)), *rows]
    table = b"".join(struct.pack("<II16xQQ24x", name, 1, at, size) for name, at, size in rows)
    table_at = place(table.ljust(64 * count, b"\0"))[0]

    fields = (3, 62, 1, 0, 64, table_at, 0, 64, 56, 2, 64, 0, 1)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
    for kind, (at, size) in [(1, (0, HEADERS + len(body))), (2, dynamic)]:
        header += struct.pack("<IIQQQQQQ", kind, 4, at, at, at, size, size, 8)
    return header + body


def elf_exporting(count, name):
    """All its symbols share one name."""
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 0, 0)
    tables = {DT_STRTAB: b"\0" + name + b"\0", DT_HASH: struct.pack("<II", 0, count)}
    return elf({**tables, DT_SYMTAB: symbol * count})


def elf_with_endless_chain():
    """It imports one symbol, whose entry in the hash table leads back to itself."""
    tables = {
        DT_HASH: struct.pack("<5I", 1, 2, 1, 0, 1),
        DT_SYMTAB: bytes(24) + struct.pack("<IBBHQQ", 1, 0x12, 0, 0, 0, 0),
        DT_RELA: struct.pack("<QQq", 0, 1 << 32 | 1, 0),
    }
    return bytes(elf(tables, [(DT_RELASZ, 24)]))


def macho(commands):
    fields = (0xFEEDFACF, 0x0100000C, 0, 6, len(commands), sum(map(len, commands)), 0, 0)
    return struct.pack("<8I", *fields) + b"".join(commands)


def offload_bundle(targets):
    ids = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets]
    entries = b"".join(struct.pack("<QQQ", 0, 1, len(name)) + name for name in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + entries

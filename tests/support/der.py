"""The few DER encodings that certificates' extensions and timestamps need."""


def tagged(tag, *parts):
    content = b"".join(parts)
    if len(content) < 128:
        return bytes([tag, len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([tag, 0x80 | len(size)]) + size + content


def sequence(*parts):
    return tagged(0x30, *parts)


def set_of(*parts):
    return tagged(0x31, *sorted(parts))


def integer(number):
    return tagged(0x02, number.to_bytes(number.bit_length() // 8 + 1))


def octets(data):
    return tagged(0x04, data)


def utf8(text):
    return tagged(0x0C, text.encode())


def generalized_time(time):
    return tagged(0x18, time.strftime("%Y%m%d%H%M%SZ").encode())


def object_id(dotted):
    first, second, *rest = map(int, dotted.split("."))
    content = b""
    for arc in [first * 40 + second, *rest]:
        digits = [arc & 0x7F]
        while arc := arc >> 7:
            digits.insert(0, arc & 0x7F | 0x80)
        content += bytes(digits)
    return tagged(0x06, content)

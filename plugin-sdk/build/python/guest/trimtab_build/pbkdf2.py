"""`hashlib` takes this from OpenSSL, which WebAssembly's Python lacks. Database passwords in SCRAM need it."""

import hmac


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """PBKDF2 of RFC 8018."""
    keyed = hmac.new(bytes(memoryview(password)), digestmod=hash_name)
    length = keyed.digest_size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("the iterations and the key's length must be greater than 0")
    key = b""
    while len(key) < length:
        link, block = bytes(memoryview(salt)) + (len(key) // keyed.digest_size + 1).to_bytes(4, "big"), 0
        for _ in range(iterations):
            step = keyed.copy()
            step.update(link)
            link = step.digest()
            block ^= int.from_bytes(link, "big")
        key += block.to_bytes(keyed.digest_size, "big")
    return key[:length]

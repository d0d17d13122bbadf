"""Short digests of text, without importing hashlib, which loads OpenSSL at every compile."""

from _blake2 import blake2b


def digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(errors="surrogateescape"), digest_size=size).digest()

"""Stands in for `_ssl`, so that the standard `ssl` module can be imported. The host does the TLS.

A context only records its settings, and `options.py` refuses a request whose settings the host cannot honour.
"""

import os
from typing import Any, NoReturn, Self

# urllib3 warns about any other name.
OPENSSL_VERSION = "OpenSSL 3.0.0 (a stand-in: the Stepwell host does the TLS)"
OPENSSL_VERSION_INFO = _OPENSSL_API_VERSION = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
_DEFAULT_CIPHERS = "DEFAULT"

HAS_ALPN = HAS_ECDH = HAS_SNI = HAS_TLSv1_2 = HAS_TLSv1_3 = True
HAS_NPN = HAS_PHA = HAS_PSK = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = False

CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
HOSTFLAG_NEVER_CHECK_SUBJECT = 32
PROTOCOL_TLS, PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2 = range(2, 6)
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1
PROTO_SSLv3, PROTO_TLSv1, PROTO_TLSv1_1, PROTO_TLSv1_2, PROTO_TLSv1_3 = range(0x300, 0x305)
OP_NO_SSLv2, OP_LEGACY_SERVER_CONNECT, OP_NO_TICKET, OP_NO_COMPRESSION = 0, 1 << 2, 1 << 14, 1 << 17
OP_NO_SSLv3, OP_NO_TLSv1, OP_NO_TLSv1_2, OP_NO_TLSv1_1, OP_NO_TLSv1_3, OP_NO_RENEGOTIATION = (
    1 << bit for bit in range(25, 31)
)
OP_ALL, OP_IGNORE_UNEXPECTED_EOF = 0x80000050, 1 << 7
SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE = range(1, 4)
SSL_ERROR_SYSCALL, SSL_ERROR_ZERO_RETURN, SSL_ERROR_EOF = 5, 6, 8
VERIFY_DEFAULT, VERIFY_CRL_CHECK_LEAF, VERIFY_CRL_CHECK_CHAIN = 0, 4, 12
VERIFY_X509_STRICT, VERIFY_X509_TRUSTED_FIRST, VERIFY_X509_PARTIAL_CHAIN = 1 << 5, 1 << 15, 1 << 19

RAND_bytes = os.urandom


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLEOFError(SSLError):
    pass


class SSLSyscallError(SSLError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


class SSLZeroReturnError(SSLError):
    pass


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise NotImplementedError(
        "a handler has no TLS of its own, since the host makes its requests; use stepwell.http, httpx or requests"
    )


RAND_add = RAND_status = nid2obj = _refuse


def get_default_verify_paths() -> tuple[str, str, str, str]:
    """A guest has no such files, so callers load nothing."""
    return "SSL_CERT_FILE", "/etc/ssl/cert.pem", "SSL_CERT_DIR", "/etc/ssl/certs"


class MemoryBIO:
    __init__ = _refuse


class SSLSession:
    __init__ = _refuse


class Certificate:
    __init__ = _refuse


def txt2obj(text: str, name: bool = False) -> tuple[int, str, str, str]:
    """`ssl.Purpose` needs these two."""
    return {
        "1.3.6.1.5.5.7.3.1": (129, "serverAuth", "TLS Web Server Authentication", text),
        "1.3.6.1.5.5.7.3.2": (130, "clientAuth", "TLS Web Client Authentication", text),
    }[text]


class _Setting:
    """`ssl.SSLContext` reaches these through their descriptors."""

    def __init__(self, default: int) -> None:
        self._default = default

    def __get__(self, context: "_SSLContext | None", owner: type | None = None) -> Any:
        return self if context is None else context.settings.get(self, self._default)

    def __set__(self, context: "_SSLContext", value: int) -> None:
        context.settings[self] = value


class _SSLContext:
    maximum_version = _Setting(PROTO_MAXIMUM_SUPPORTED)
    minimum_version = _Setting(PROTO_TLSv1_2)
    options = _Setting(OP_NO_COMPRESSION)
    protocol = _Setting(PROTOCOL_TLS_CLIENT)
    verify_flags = _Setting(VERIFY_X509_TRUSTED_FIRST)
    verify_mode = _Setting(CERT_NONE)
    _host_flags = _Setting(0)
    post_handshake_auth = None

    settings: dict[_Setting, int]
    check_hostname: bool
    authorities: list[Any]
    has_client_certificate = False

    def __new__(cls, protocol: int) -> Self:
        self = super().__new__(cls)
        self.check_hostname, self.authorities = protocol == PROTOCOL_TLS_CLIENT, []
        self.settings = {
            _SSLContext.protocol: protocol,
            _SSLContext.verify_mode: CERT_REQUIRED if self.check_hostname else CERT_NONE,
        }
        return self

    def load_cert_chain(self, certfile: Any, keyfile: Any = None, password: Any = None) -> None:
        self.has_client_certificate = True

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        self.authorities += filter(None, [cafile, capath, cadata and "cadata"])

    def _leave_to_host(self, *arguments: Any) -> None:
        pass

    set_ciphers = set_default_verify_paths = set_ecdh_curve = _set_alpn_protocols = _leave_to_host
    cert_store_stats = get_ca_certs = get_ciphers = _wrap_bio = _wrap_socket = _refuse

"""Refuses, by name, a client's options that the host cannot honour. It is the host that connects and does the TLS."""

import os
from typing import Any

from .._failure import Failure
from . import openssl

# Packages ship the public authorities under these names, and the host trusts the system's copy of those.
_PUBLIC_BUNDLES = ("cacert.pem", "ca-certificates.crt", "ca-bundle.crt")
_TRUST = "the host checks each certificate; to trust another authority, serve with --ca-file"


def refuse(option: str, reason: str) -> Failure:
    return Failure("invalid-option", f"a handler's request cannot have {option}, since {reason}")


def check_route(proxy: Any = None, **others: Any) -> None:
    """`others` say where a connection begins or ends, and are named as the client names them."""
    if proxy:
        raise refuse("a proxy", "the host connects; set `proxy` in the host's settings")
    for name, value in others.items():
        if value:
            raise refuse(f"`{name}`", "the host connects to the URL's own address; leave it out")


def check_host_header(header: str, authority: str) -> None:
    def plain(text: str) -> str:
        return text.lower().removesuffix(":80").removesuffix(":443").removesuffix(".")

    if plain(header) != plain(authority):
        raise refuse(f"the header `Host: {header}`", "the host sets it from the URL; put that name in the URL")


def check_tls(verify: Any, certificate: Any = None) -> None:
    """`verify` is a flag, the path of a bundle of authorities, or an `ssl.SSLContext`."""
    if isinstance(verify, openssl._SSLContext):
        # A context of the package truststore keeps its settings in another.
        _check_context(getattr(verify, "_ctx", verify))
    elif verify is False:
        raise refuse("`verify=False`", _TRUST)
    elif isinstance(verify, str | os.PathLike) and os.path.basename(verify) not in _PUBLIC_BUNDLES:
        raise refuse(f"its own certificate authorities ({verify})", _TRUST)
    if certificate:
        raise refuse("a client certificate", "the host presents none; call a gateway that adds it")


def check_version(minimum: int | None) -> None:
    if minimum and minimum > openssl.PROTO_TLSv1_2:
        raise refuse("a minimum version above TLS 1.2", "the host accepts TLS 1.2 and 1.3; leave it out")


def _check_context(context: openssl._SSLContext) -> None:
    check_tls(context.verify_mode != openssl.CERT_NONE, context.has_client_certificate)
    for bundle in context.authorities:
        check_tls(os.fsdecode(bundle))
    check_version(context.minimum_version)
    if context.verify_flags & openssl.VERIFY_CRL_CHECK_LEAF:
        raise refuse("a check for revoked certificates", "the host makes none; leave it out of `verify_flags`")

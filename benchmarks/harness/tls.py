"""A certificate for the mock provider, so that clients pay for HTTPS as they do with a real one."""

import ssl
from pathlib import Path

import certifi
import trustme


def server_context(bundle: Path) -> ssl.SSLContext:
    """Also writes `bundle`: the public authorities, and the one that signed this certificate."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
    return context

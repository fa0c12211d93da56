"""A certificate authority, for one environment's servers, users and webhooks."""

import ipaddress
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
# Operators' own authorities often have the serial number 0, which Go accepts.
warnings.filterwarnings("ignore", "Parsed a serial number")


class KeyPair(NamedTuple):
    """In PEM."""

    certificate: bytes
    key: bytes


def is_current(certificate: bytes) -> bool:
    """Whether it is readable, and valid from now until tomorrow."""
    try:
        parsed = x509.load_pem_x509_certificate(certificate)
    except ValueError:
        return False
    now = datetime.now(UTC)
    return parsed.not_valid_before_utc <= now <= parsed.not_valid_after_utc - timedelta(days=1)


def vouches_for(authorities: str, certificate: bytes, host: str) -> bool:
    """Whether one of these PEM certificates has itself signed a current one, in DER, for a host."""
    with suppress(ValueError, x509.ExtensionNotFound):
        leaf = x509.load_der_x509_certificate(certificate)
        alternatives = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = {name.lower() for name in alternatives.get_values_for_type(x509.DNSName)}
        if names.isdisjoint([host, f"*.{host.partition('.')[2]}"]):
            return False
        return any(
            _has_signed(issuer, leaf)
            for issuer in x509.load_pem_x509_certificates(authorities.encode())
        )
    return False


def _has_signed(issuer: x509.Certificate, leaf: x509.Certificate) -> bool:
    now = datetime.now(UTC)
    with suppress(ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        leaf.verify_directly_issued_by(issuer)
        may_sign = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
        return may_sign and all(
            each.not_valid_before_utc <= now <= each.not_valid_after_utc for each in (issuer, leaf)
        )
    return False


def new_key() -> bytes:
    return _pem(_generate())


class Authority:
    def __init__(self, name: str, stored: KeyPair | None = None) -> None:
        """A new one, or else the one whose `pair` was stored."""
        if stored:
            key = serialization.load_pem_private_key(stored.key, None)
            self._key = cast(ec.EllipticCurvePrivateKey, key)
            self._name = x509.load_pem_x509_certificate(stored.certificate).subject
            self.pair = stored
            return
        self._key = _generate()
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.pair = self._sign(self._name, self._key, x509.BasicConstraints(True, None), usage)

    def issue(
        self, name: str, *, group: str = "", hosts: Sequence[str] = (), is_client_too: bool = False
    ) -> KeyPair:
        """A server's certificate if there are hosts, else a client's."""
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
        if group:
            subject.append(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group))
        purposes = [ExtendedKeyUsageOID.SERVER_AUTH] if hosts else []
        if is_client_too or not hosts:
            purposes.append(ExtendedKeyUsageOID.CLIENT_AUTH)
        extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage(purposes)]
        if hosts:
            extensions.append(x509.SubjectAlternativeName(map(_general_name, hosts)))
        return self._sign(x509.Name(subject), _generate(), *extensions)

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> KeyPair:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + LIFETIME)
        )
        for extension in (
            *extensions,
            # Python 3.13's clients refuse a chain without these.
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            is_critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, is_critical)
        certificate = builder.sign(self._key, hashes.SHA256())
        return KeyPair(certificate.public_bytes(serialization.Encoding.PEM), _pem(key))


def _generate() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

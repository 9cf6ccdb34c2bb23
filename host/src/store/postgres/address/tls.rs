//! Sets TLS up from libpq's parameters and files: how far the server's certificate is checked, and the client's own.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Restated;
use super::files::in_home;
use super::parameters::{NO_REVOCATION, Parameters};
use crate::pem::{certificates, private_key};

/// The values of `sslmode`, from the weakest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyFull,
}

impl Mode {
    pub fn of(parameters: &Parameters) -> anyhow::Result<Self> {
        let modes = [
            ("disable", Self::Disable),
            ("allow", Self::Allow),
            ("prefer", Self::Prefer),
            ("require", Self::Require),
            ("verify-ca", Self::VerifyAuthority),
            ("verify-full", Self::VerifyFull),
        ];
        let is_system = trusts_system(parameters);
        let default = if is_system { Self::VerifyFull } else { Self::Prefer };
        let mode = parameters.choice("sslmode", &modes)?.unwrap_or(default);
        ensure!(!is_system || mode == Self::VerifyFull, "`sslrootcert=system` needs `sslmode=verify-full`");
        ensure!(
            !is_direct(parameters)? || mode >= Self::Require,
            "`sslnegotiation=direct` needs `sslmode=require`, or a stricter one"
        );
        Ok(mode)
    }
}

fn trusts_system(parameters: &Parameters) -> bool {
    parameters.bytes("sslrootcert") == Some(b"system")
}

/// Whether the handshake starts at once, without asking the server first.
pub fn is_direct(parameters: &Parameters) -> anyhow::Result<bool> {
    Ok(parameters.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true))
}

pub fn config(mode: Mode, parameters: &Parameters) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let (roots, identity) = match mode {
        Mode::Disable => (None, None),
        _ => (roots(mode, parameters)?, identity(parameters, &provider)?),
    };
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Arc::new(Verifier { roots, checks_name: mode == Mode::VerifyFull, algorithms });

    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let oldest = parameters.choice("ssl_min_protocol_version", &minors)?.unwrap_or(0);
    let newest = parameters.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    let versions = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| (oldest..=newest).contains(minor));
    let versions = Vec::from_iter(versions.map(|(_, version)| version));
    ensure!(!versions.is_empty(), "`ssl_max_protocol_version` must be at least TLSv1.2, and at least the minimum");

    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = parameters.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true);
    if is_direct(parameters)? {
        config.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Ok(config)
}

/// Returns the authorities to trust, or `None` if the server's certificate is not checked.
fn roots(mode: Mode, parameters: &Parameters) -> anyhow::Result<Option<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    if trusts_system(parameters) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(Some(roots));
    }
    let is_needed = mode >= Mode::VerifyAuthority;
    let file = match parameters.path("sslrootcert")?.or_else(|| in_home(".postgresql/root.crt")) {
        Some(file) if is_needed || file.exists() => file,
        Some(file) => {
            let file = file.display();
            tracing::warn!(
                "`sslrootcert` names {file}, which does not exist, so the database's identity is not checked"
            );
            return Ok(None);
        }
        None if is_needed => bail!("this `sslmode` needs `sslrootcert`: a PEM file of authorities, or `system`"),
        None => return Ok(None),
    };
    if let Some(list) = in_home(".postgresql/root.crl") {
        bail!("{} is not supported; {NO_REVOCATION}, and move that file away", list.display());
    }
    roots.add_parsable_certificates(certificates("sslrootcert", &file)?);
    ensure!(!roots.is_empty(), "`sslrootcert` names {}, whose certificates are all damaged", file.display());
    Ok(Some(roots))
}

/// Returns the client's own certificate and key, if it has any.
fn identity(parameters: &Parameters, provider: &CryptoProvider) -> anyhow::Result<Option<CertifiedKey>> {
    if parameters.text("sslcertmode")?.is_some_and(|mode| mode.eq_ignore_ascii_case("disable")) {
        return Ok(None);
    }
    let key_file: Option<PathBuf> = parameters.path("sslkey")?;
    let Some(file) = parameters.path("sslcert")?.or_else(|| in_home(".postgresql/postgresql.crt")) else {
        if key_file.is_some() {
            tracing::warn!("the database's `sslkey` has no effect without `sslcert`");
        }
        return Ok(None);
    };
    let key_file = key_file.or_else(|| in_home(".postgresql/postgresql.key")).with_context(|| {
        format!("{} has no key; name that in `sslkey`, or set `sslcertmode=disable`", file.display())
    })?;
    let chain = certificates("sslcert", &file)?;
    let key = provider.key_provider.load_private_key(private_key("sslkey", &key_file)?)?;
    CertifiedKey::new(vec![readable(&chain[0])], key.clone())
        .keys_match()
        .with_context(|| format!("{} is not the key of {}", key_file.display(), file.display()))?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// Returns a certificate with the same public key, in a form from which rustls can read that key.
fn readable<'a>(certificate: &CertificateDer<'a>) -> CertificateDer<'a> {
    Restated::of(certificate).map_or_else(|_| certificate.clone(), |restated| restated.certificate)
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verified<T> = Result<T, Error>;

impl Verifier {
    fn verify_name(&self, certificate: &CertificateDer, name: &ServerName) -> Verified<()> {
        if self.checks_name { verify_server_name(&ParsedCertificate::try_from(certificate)?, name) } else { Ok(()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let as_it_is = ParsedCertificate::try_from(own)
            .and_then(|own| verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, self.algorithms.all))
            .and_then(|()| self.verify_name(own, name));
        if let Err(error) = as_it_is {
            let restated = Restated::of(own).map_err(|_| error)?;
            restated.verify(roots, chain, now, self.algorithms.all)?;
            self.verify_name(&restated.certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, &readable(own), signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, &readable(own), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

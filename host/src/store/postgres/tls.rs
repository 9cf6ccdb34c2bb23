//! How far a server's certificate is checked, for each `sslmode`.

use crate::pem::certificates;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Trust {
    Anyone,
    /// The authority is checked if there is a file of them.
    AuthorityIfAny,
    Authority,
    AuthorityAndName,
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// `identity` has the files of this client's own certificate and key.
pub fn config(trust: Trust, root: Option<String>, identity: Option<(String, String)>) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let roots = roots(trust, root)?;
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Arc::new(Verifier { roots, checks_name: trust == Trust::AuthorityAndName, algorithms });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key =
        PrivateKeyDer::from_pem_file(&key).with_context(|| format!("`sslkey` must be a PEM key, and {key} is not"))?;
    Ok(builder.with_client_auth_cert(certificates("sslcert", certificate)?, key)?)
}

fn roots(trust: Trust, root: Option<String>) -> anyhow::Result<Option<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    let file =
        root.map_or_else(|| std::env::home_dir().unwrap_or_default().join(".postgresql/root.crt"), PathBuf::from);
    if file.as_os_str() == "system" {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    } else if trust == Trust::Anyone || (trust == Trust::AuthorityIfAny && !file.exists()) {
        return Ok(None);
    } else {
        roots.add_parsable_certificates(certificates("sslrootcert", file)?);
    }
    Ok(Some(roots))
}

type Verified<T> = Result<T, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

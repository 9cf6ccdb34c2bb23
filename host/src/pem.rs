//! Reads PEM files of certificates, for the API's listener, outbound requests and PostgreSQL connections.

use std::path::Path;

use anyhow::{Context, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Returns the certificates in `file`. `parameter` is the setting that names the file, for error messages.
pub fn certificates(parameter: &str, file: impl AsRef<Path>) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let file = file.as_ref();
    let wrong = || format!("`{parameter}` must be a PEM file of certificates, and {} is not", file.display());
    let found: Vec<_> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect).with_context(wrong)?;
    ensure!(!found.is_empty(), "{}: it has no certificate", wrong());
    Ok(found)
}

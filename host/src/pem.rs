//! Reads files of certificates, for the API, requests and PostgreSQL alike.

use std::path::Path;

use anyhow::{Context, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// `parameter` is the setting that names the file.
pub fn certificates(parameter: &str, file: impl AsRef<Path>) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let file = file.as_ref();
    let wrong = || format!("`{parameter}` must be a PEM file of certificates, and {} is not", file.display());
    let found: Vec<_> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect).with_context(wrong)?;
    ensure!(!found.is_empty(), "{}: it has no certificate", wrong());
    Ok(found)
}

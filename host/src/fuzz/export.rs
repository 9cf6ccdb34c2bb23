//! Exports. Few edits get past a checksum, so the input is taken for each layer in turn: the file, its tar and its parts.

use std::io::Read;

use flate2::read::{GzDecoder, GzEncoder};
use sha2::{Digest, Sha256};

use super::journal::STEPS;
use crate::engine::replay::Export;

const RUN: &str = r#"{"format":1,"namespace":"n","id":"i","exported_at":"2030-01-01T00:00:00Z","replay_from":1,
"version":{"handler":"h","version":1,"previous":null,"created_at":"2030-01-01T00:00:00Z","deployment":{"component":"c"}}}"#;

type Part = (Vec<u8>, Vec<u8>);

pub fn seed_parts() -> String {
    let blob = "blob_000102030405060708090a0b0c0d0e0f";
    format!("run.json\n{RUN}\0component.wasm\nwasm\0journal/10\n{STEPS}\0blobs/{blob}\nbytes")
}

pub fn seed_tar() -> Vec<u8> {
    tar_of(seed_parts().as_bytes()).expect("the seed's names are short")
}

pub fn gzip(tar: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    GzEncoder::new(tar, flate2::Compression::none()).read_to_end(&mut file).unwrap();
    file
}

fn checksum(parts: &[Part]) -> Vec<u8> {
    let mut checksum = Sha256::new();
    for (name, bytes) in parts {
        checksum.update([name, &(bytes.len() as u64).to_be_bytes()[..], bytes].concat());
    }
    hex::encode(checksum.finalize()).into()
}

/// Takes parts that are separated by zero bytes, each with its name on its first line, and adds their checksum.
fn tar_of(parts: &[u8]) -> Option<Vec<u8>> {
    let named = |part: &[u8]| {
        let end = part.iter().position(|&byte| byte == b'\n').filter(|&end| end <= 100)?;
        Some((part[..end].to_vec(), part[end + 1..].to_vec()))
    };
    let mut parts = parts.split(|&byte| byte == 0).map(named).collect::<Option<Vec<Part>>>()?;
    parts.push((b"sha256".into(), checksum(&parts)));
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in parts {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(&name);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, &bytes[..]).unwrap();
    }
    Some(archive.into_inner().unwrap())
}

pub fn parts(input: &[u8]) -> bool {
    tar_of(input).is_some_and(|archive| tar(&archive))
}

pub fn tar(input: &[u8]) -> bool {
    // Compressing is slow, and no archive is shorter than a header.
    input.len() >= 512 && file(&gzip(input))
}

/// An export is refused, or is what its checksum says was written.
pub fn file(input: &[u8]) -> bool {
    let Ok(export) = Export::read(input) else { return false };
    let mut parts = Vec::<Part>::new();
    for part in tar::Archive::new(GzDecoder::new(input)).entries().unwrap().raw(true) {
        let (mut part, mut bytes) = (part.unwrap(), Vec::new());
        part.read_to_end(&mut bytes).unwrap();
        parts.push((part.path_bytes().into(), bytes));
    }
    assert_eq!(parts.pop(), Some((b"sha256".into(), checksum(&parts))));

    let last = |prefix: &str| parts.iter().rfind(|(name, _)| name.starts_with(prefix.as_bytes()));
    #[derive(serde::Deserialize)]
    struct Run {
        id: String,
    }
    if let Ok(Run { id }) = serde_json::from_slice(&last("run.json").unwrap().1) {
        assert_eq!(export.run.id, id);
    }
    assert_eq!(export.component, last("component.wasm").unwrap().1);
    let number = |(name, _): &Part| str::from_utf8(&name["journal/".len()..]).unwrap().parse().unwrap();
    assert_eq!(export.entries(), last("journal/").map_or(0, number));
    export.last_entry();
    let _ = export.run.version.deployment.check();
    true
}

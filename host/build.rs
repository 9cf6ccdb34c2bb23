//! Lists the files that the binary carries for `stepwell new` and `stepwell build`: the SDKs and the WIT.

use std::error::Error;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    // Links, which `cargo package` follows. No path of this checkout is absolute, or another that shares the target
    // folder would get this one's files.
    let root = Path::new("kit");
    let mut files = c_bindings(root, &out)?;
    println!("cargo::rerun-if-changed={}", root.display());
    let is_kept =
        |entry: &walkdir::DirEntry| !["__pycache__", "node_modules"].iter().any(|name| entry.file_name() == *name);
    for entry in walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_kept) {
        let path = entry?.into_path();
        if path.is_file() {
            // Cargo leaves a folder with a `Cargo.toml` out of a package, so that file is `Cargo.toml.in` here.
            files.push((path.strip_prefix(root)?.display().to_string().trim_end_matches(".in").into(), path));
        }
    }
    files.sort();
    let mut table = String::from("&[");
    for (name, path) in files {
        let start = if path.is_relative() { r#"env!("CARGO_MANIFEST_DIR"), "/", "# } else { "" };
        // The checksum is taken here, so that a project's build need not read the kit to tell whether it has changed.
        let mut checksum = DefaultHasher::new();
        checksum.write(&std::fs::read(&path)?);
        write!(table, "({name:?}, include_bytes!(concat!({start}{path:?})), {}),", checksum.finish())?;
    }
    Ok(std::fs::write(out.join("kit.rs"), table + "]")?)
}

/// Generated here, so that a C project needs no tool but its compiler.
fn c_bindings(root: &Path, out: &Path) -> Result<Vec<(String, PathBuf)>, Box<dyn Error>> {
    let (mut resolve, mut generated) = (Resolve::default(), Files::default());
    let (package, _) = resolve.push_dir(root.join("wit"))?;
    let world = resolve.select_world(&[package], Some("handler"))?;
    let options = wit_bindgen_c::Opts { rename_world: Some("bindings".into()), ..Default::default() };
    options.build().generate(&mut resolve, world, &mut generated)?;
    let write = |(name, bytes)| {
        std::fs::write(out.join(name), bytes)?;
        Ok((format!("guest-sdk/c/src/{name}"), out.join(name)))
    };
    generated.iter().map(write).collect()
}

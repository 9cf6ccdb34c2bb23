//! Lists the files that the binary carries for `stepwell new` and `stepwell build`: the SDKs and the WIT.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    // No path of this checkout is absolute, or another that shares the target folder would get this one's files.
    let root = Path::new("..");
    let mut files = c_bindings(root, &out)?;
    for folder in ["guest-sdk", "wit"].map(|name| root.join(name)) {
        println!("cargo::rerun-if-changed={}", folder.display());
        for entry in ignore::WalkBuilder::new(folder).follow_links(true).require_git(false).git_global(false).build() {
            let path = entry?.into_path();
            if path.is_file() {
                files.push((path.strip_prefix(root)?.display().to_string(), path));
            }
        }
    }
    files.sort();
    let mut table = String::from("&[");
    for (name, path) in files {
        let start = if path.is_relative() { r#"env!("CARGO_MANIFEST_DIR"), "/", "# } else { "" };
        write!(table, "({name:?}, include_bytes!(concat!({start}{path:?}))),")?;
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

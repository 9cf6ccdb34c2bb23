//! Builds a C project, by compiling each of its `.c` files with the SDK and the generated bindings.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use tokio::process::Command;

use super::rust::RUSTC;
use super::tool::{BUILD_FAILED, Tool};
use super::{Project, sources};

const CLANG: Tool = Tool {
    program: "clang",
    remedy: "install wasi-sdk and name its folder in WASI_SDK_PATH, or on Debian, run \
             `sudo apt install clang-16 lld-16 libclang-rt-16-dev-wasm32 wasi-libc`",
};
const LINKER: Tool =
    Tool { program: "wasm-component-ld", remedy: "it comes with Rust, which you can install from https://rustup.rs" };
/// Debian's packages put their version in the program's name.
const CLANG_VERSIONS: std::ops::RangeInclusive<u32> = 16..=30;

const TARGET: &str = "--target=wasm32-wasip1";
/// The same target's earlier name. Debian 12 has its libraries under this name alone, and wasi-sdk has dropped it.
const OLD_TARGET: &str = "--target=wasm32-wasi";

struct Compiler {
    clang: PathBuf,
    target: &'static str,
    wasm_ld: PathBuf,
}

pub async fn build(project: &Project) -> anyhow::Result<()> {
    let files: Vec<_> = sources::in_folder(project).filter(|file| file.extension() == Some("c".as_ref())).collect();
    ensure!(!files.is_empty(), "there is no .c file in {}", project.folder.display());
    let Compiler { clang, target, wasm_ld } = compiler().await?;
    let sdk = project.build_folder().join("sdk");
    let mut command = Command::new(clang);
    command.args([target, "-mexec-model=reactor", "-O2", "-Wall", "-I"]).arg(&sdk);
    command.arg(format!("-fuse-ld={}", linker().await?.display()));
    command.args(["-Xlinker", "--wasm-ld-path", "-Xlinker"]).arg(wasm_ld);
    command.args(["stepwell.c", "bindings.c", "bindings_component_type.o"].map(|name| sdk.join(name))).args(files);
    CLANG.run(command.arg("-o").arg(project.component()), BUILD_FAILED).await
}

/// Picks the clang of `WASI_SDK_PATH`, or else the newest on the `PATH` that has WebAssembly's linker and libraries.
async fn compiler() -> anyhow::Result<Compiler> {
    let of_sdk = std::env::var_os("WASI_SDK_PATH").map(|sdk| Path::new(&sdk).join("bin/clang"));
    let names = CLANG_VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into()]);
    for clang in of_sdk.filter(|path| path.is_file()).into_iter().chain(names.filter_map(|name| on_path(&name))) {
        let beside = clang.canonicalize()?.with_file_name("wasm-ld");
        let Some(wasm_ld) = Some(beside).filter(|path| path.exists()).or_else(|| on_path("wasm-ld")) else { continue };
        let finds = async |target: &str, question: &str| {
            let path = CLANG.capture(Command::new(&clang).args([target, question])).await?.map(PathBuf::from);
            anyhow::Ok(path.is_some_and(|path| path.is_absolute() && path.exists()))
        };
        let runtime = "-print-libgcc-file-name";
        if finds(TARGET, runtime).await? && finds(TARGET, "-print-file-name=libc.a").await? {
            return Ok(Compiler { clang, target: TARGET, wasm_ld });
        }
        if finds(OLD_TARGET, runtime).await? {
            return Ok(Compiler { clang, target: OLD_TARGET, wasm_ld });
        }
    }
    anyhow::bail!("no clang on the PATH can build WebAssembly; {}", CLANG.remedy)
}

/// Finds `wasm-component-ld` on the `PATH`, or else in the Rust toolchain.
async fn linker() -> anyhow::Result<PathBuf> {
    let library = RUSTC.capture(RUSTC.command().args(["--print", "target-libdir"])).await.ok().flatten();
    let with_rust = library.map(|library| Path::new(&library).with_file_name("bin").join(LINKER.program));
    on_path(LINKER.program).or(with_rust.filter(|path| path.exists())).ok_or_else(|| LINKER.missing())
}

fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

//! The shared libraries inside this binary, unpacked into the cache on first use; and `cugate library`.

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcugate.so"));
const SIMULATED_DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libsimulated_cuda.so"));

/// Print the path of libcugate.so, for use in LD_PRELOAD
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(cugate library) CUGATE_POLICY=my.wasm python train.py")]
pub struct Args {
    /// Print the folder of the simulated libcuda.so.1 instead, for use in LD_LIBRARY_PATH
    #[arg(long)]
    simulated_gpu: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = if args.simulated_gpu { simulated_driver_folder()? } else { preload()? };
    println!("{}", path.display());
    Ok(ExitCode::SUCCESS)
}

/// The path of `libcugate.so`. Beside it is a link to this program, which compiles its policies.
pub fn preload() -> anyhow::Result<PathBuf> {
    let library = unpack("", "libcugate.so", PRELOAD)?;
    let link = library.with_file_name("cugate");
    if !link.exists() {
        let (program, folder) = (std::env::current_exe()?, library.parent().unwrap_or(Path::new("/")));
        let fresh = tempfile::Builder::new().make_in(folder, |path| symlink(&program, path));
        fresh.and_then(|fresh| Ok(fresh.persist(&link)?)).with_context(|| unwritable(&link))?;
    }
    Ok(library)
}

/// The folder that holds only the simulated `libcuda.so.1` and a link to it.
pub fn simulated_driver_folder() -> anyhow::Result<PathBuf> {
    let mut library = unpack("simulated", "libcuda.so.1", SIMULATED_DRIVER)?;
    // The error is ignored, since the link exists after the first use.
    let _ = symlink("libcuda.so.1", library.with_extension(""));
    library.pop();
    Ok(library)
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {} (set CUGATE_CACHE to a folder that you can write)", path.display())
}

/// Replaces a damaged file in one step, so that programs which have it mapped are not disturbed.
fn unpack(subfolder: &str, name: &str, bytes: &[u8]) -> anyhow::Result<PathBuf> {
    let folder = cugate_wasm::cache_dir()?.join("lib").join(env!("LIBRARIES_DIGEST")).join(subfolder);
    let path = folder.join(name);
    let write = || -> std::io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(&folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    };
    if !fs::metadata(&path).is_ok_and(|file| file.len() == bytes.len() as u64) {
        write().with_context(|| unwritable(&path))?;
    }
    Ok(path)
}

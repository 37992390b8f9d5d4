//! `cugate policy build`: from a project's sources to a `policy.wasm` that loads at once.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use cugate_core::{Policy, text, units};
use cugate_wasm::{Loader, WasmPolicy};
use notify::{RecursiveMode, Watcher};

use crate::authoring::{OUTPUT, Project};
use crate::options::LoaderArgs;
use crate::output::POLICY;
use crate::progress;

/// The wait after an event, so that the several events of one save cause one build.
const SETTLE: Duration = Duration::from_millis(100);

/// Build a policy project into its policy.wasm
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy build mine --watch &\n  cugate serve --policy mine/policy.wasm")]
pub struct Args {
    /// The project, as `policy new` made it
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Keep running, and build again whenever a source file is saved
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    loader: LoaderArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::open(&args.dir)?;
    let loader = args.loader.loader()?;
    let output = args.dir.join(OUTPUT);
    let build = || build(&project, &loader, &output).map(|_| println!("{}", text::path(&output)));
    if args.watch {
        // A missing toolchain ends the watch at once, since saving a file cannot fix it.
        project.language.find_toolchain()?;
        watch(&project, build)
    } else {
        build().map(|()| ExitCode::SUCCESS)
    }
}

/// Replaces the output in one step, and only with a policy that loads and is already in the cache.
pub fn build(project: &Project, loader: &Loader, output: &Path) -> Result<WasmPolicy> {
    POLICY.check(output)?;
    let start = Instant::now();
    let scratch = tempfile::tempdir()?;
    let built = scratch.path().join(OUTPUT);
    eprintln!("cugate: building a {} policy", project.language.name());
    project.compile(&built)?;

    let bytes = project.label(&loader.read(&built)?)?;
    let size = ByteSize(bytes.len() as u64);
    let policy = progress::compiling(bytes.len(), || loader.load_bytes(&bytes))?;
    POLICY.replace(output, &bytes)?;
    let (name, took) = (text::line(&policy.description().name), start.elapsed().as_nanos() as u64);
    eprintln!("cugate: built {name} in {} ({size}, sha256 {:.12})", units::show_duration(took), policy.sha256());
    Ok(policy)
}

fn watch(project: &Project, build: impl Fn() -> Result<()>) -> Result<ExitCode> {
    const REMEDY: &str = "cannot watch the project; raise the fs.inotify limits with sysctl, or leave out --watch";
    let (sender, events) = mpsc::channel();
    let mut watcher = notify::recommended_watcher(sender).context(REMEDY)?;
    watcher.watch(&project.folder, RecursiveMode::Recursive).context(REMEDY)?;
    // Reads are ignored, or the compiler's own would start another build.
    let is_save = |event: &notify::Event| {
        event.need_rescan() || !event.kind.is_access() && event.paths.iter().any(|path| project.is_source(path))
    };
    loop {
        ensure!(project.folder.is_dir(), "{:?} is gone", project.folder);
        if let Err(error) = build() {
            eprintln!("cugate: {}; {OUTPUT} stays as it was", text::block(&format!("{error:#}")));
        }
        eprintln!("cugate: watching for changes");
        events.iter().flatten().find(is_save);
        std::thread::sleep(SETTLE);
        events.try_iter().for_each(drop);
    }
}

//! Noticing that the files have changed.
//!
//! Contents are compared, because times and change events miss renames, swapped links and network
//! file systems.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use breakerbox_gateway::GatewayConfig;

use crate::files::ConfigArgs;

/// The most bytes read from a file, which is more than any valid file has.
const MAX_BYTES: u64 = 32 << 20;

/// For each path, a hash of the file's contents or the folder's names, or `None` if it cannot be read.
type Digests = BTreeMap<PathBuf, Option<u64>>;

pub(super) struct FileWatch {
    loaded: Digests,
    seen: Digests,
}

impl FileWatch {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let loaded: Digests = paths.iter().map(|path| (path.clone(), None)).collect();
        Self {
            seen: loaded.clone(),
            loaded,
        }
    }

    /// Loads the configuration, and from then on watches the files that it uses.
    pub(super) fn load(&mut self, files: &ConfigArgs) -> GatewayConfig {
        // Hash the files before loading them, so that a change during the load causes another reload.
        let before = self.look();
        let config = files.load();
        let tls = config
            .tls
            .iter()
            .flat_map(|tls| [&tls.certificate, &tls.key]);
        let paths = config
            .sought
            .keys()
            .chain(tls)
            .chain(config.jwt.iter().filter_map(|jwt| jwt.keys.file()))
            .chain(&config.upstream.ca_certificates);
        let digest_of = |path: &PathBuf| before.get(path).copied().unwrap_or_else(|| digest(path));
        self.loaded = paths.map(|path| (path.clone(), digest_of(path))).collect();
        self.seen = self.loaded.clone();
        config
    }

    /// Whether the files differ from the loaded files, and have not changed since the previous poll. The second
    /// condition keeps a half-written file from being loaded.
    pub(super) fn has_changed(&mut self) -> bool {
        let now = self.look();
        let earlier = std::mem::replace(&mut self.seen, now);
        self.seen == earlier && self.seen != self.loaded
    }

    fn look(&self) -> Digests {
        self.loaded
            .keys()
            .map(|path| (path.clone(), digest(path)))
            .collect()
    }
}

fn digest(path: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    if path.is_dir() {
        let names = path.read_dir().ok()?.flatten().map(|it| it.file_name());
        BTreeSet::from_iter(names).hash(&mut hasher);
    } else {
        // A pipe can be read only once, so leave it for the loader.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let mut contents = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut contents).ok()?;
        contents.hash(&mut hasher);
    }
    Some(hasher.finish())
}
